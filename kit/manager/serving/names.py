"""The default names of the objects that a controller's webhooks need."""


def service_name(controller: str) -> str:
    return f"{controller}-webhook"


def secret_name(controller: str) -> str:
    return f"{service_name(controller)}-cert"
