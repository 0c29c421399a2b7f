"""A kind that uses every part of a CRD that the fake models."""

from kit import Kind

RICH = Kind("test.example/v1", "Rich")
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
FREE = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def fields(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def keyed(item, *keys):
    return {"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}


SPEC = fields(
    replicas=NUMBER | {"minimum": 0, "maximum": 9},
    mode=TEXT | {"enum": ["fast", "slow"], "default": "slow"},
    word=TEXT | {"pattern": "^[a-z]*$", "minLength": 1, "maxLength": 3},
    ratio={"type": "number", "minimum": 0, "exclusiveMinimum": True, "multipleOf": 0.5},
    size={"x-kubernetes-int-or-string": True, "anyOf": [NUMBER, TEXT]},
    maybe=TEXT | {"nullable": True},
    at=TEXT | {"format": "date-time"},
    inner=fields(a=TEXT, b=NUMBER | {"default": 7}),
    either=fields(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    texts={"type": "object", "additionalProperties": TEXT, "maxProperties": 2},
    groups={"type": "object", "additionalProperties": fields(a=TEXT, b=TEXT)},
    free=FREE,
    whole=FREE | {"x-kubernetes-map-type": "atomic"},
    order={"type": "array", "items": TEXT, "maxItems": 3},
    tags={"type": "array", "items": TEXT, "x-kubernetes-list-type": "set"},
    ports=keyed(fields("port", port=NUMBER, protocol=TEXT | {"default": "TCP"}, name=TEXT), "port", "protocol"),
)
STATUS = fields(replicas=NUMBER, selector=TEXT, phase=TEXT, notes=keyed(fields("type", type=TEXT, text=TEXT), "type"))
SCALE = {
    "specReplicasPath": ".spec.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.selector",
}

DEFAULTED = Kind("test.example/v1", "Defaulted")

RICH_CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition").new(
    "riches.test.example",
    spec={
        "group": RICH.group,
        "names": {"kind": RICH.name, "plural": "riches"},
        "scope": "Namespaced",
        "versions": [
            {
                "name": RICH.version,
                "served": True,
                "storage": True,
                "subresources": {"status": {}, "scale": SCALE},
                "selectableFields": [{"jsonPath": ".spec.mode"}],
                "schema": {"openAPIV3Schema": fields(spec=SPEC, status=STATUS)},
            }
        ],
    },
)

DEFAULTED_CRD = RICH_CRD.copy()
DEFAULTED_CRD["metadata"]["name"] = "defaulteds.test.example"
DEFAULTED_CRD["spec"]["names"] = {"kind": DEFAULTED.name, "plural": "defaulteds"}
DEFAULTED_CRD["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] |= {
    "metadata": fields(name=TEXT | {"maxLength": 3, "pattern": r"^\w+\z"}),
    "status": STATUS | {"default": {"phase": "Pending"}},
}
