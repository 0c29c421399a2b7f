import base64

from kit.objects.codec import encode
from tests.support.pki import Authority


def review(obj, **fields):
    request = {"uid": "1", "operation": "CREATE", "object": obj} | fields
    return encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})


def save_certificate(folder):
    authority = Authority()
    pair = authority.issue("localhost", "127.0.0.1")
    (folder / "tls.crt").write_text(pair.certificate)
    (folder / "tls.key").write_text(pair.key)
    return authority


def client_config(url, authority):
    return {"url": url, "caBundle": base64.b64encode(authority.certificate.encode()).decode()}
