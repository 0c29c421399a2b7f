"""What the server refuses in roles and their bindings."""

from kit.objects import Object
from kit.testing.fake.built_ins import field_errors as check
from kit.testing.fake.built_ins.defaults import RBAC_GROUP
from kit.testing.fake.built_ins.field_errors import Problems, items, required, wrong


def of_role(new: Object, _old: Object | None) -> Problems:
    for at, rule in items("", new, "rules"):
        if not rule["verbs"]:
            yield required(f"{at}.verbs", "verbs must contain at least one value")
        if urls := rule.get("nonResourceURLs"):
            if new.namespace:
                yield wrong(f"{at}.nonResourceURLs", urls, "namespaced rules cannot apply to non-resource URLs")
            if rule.keys() & {"apiGroups", "resources", "resourceNames"}:
                yield wrong(
                    f"{at}.nonResourceURLs", urls, "rules cannot apply to both regular resources and non-resource URLs"
                )
            continue
        for name, noun in (("apiGroups", "api group"), ("resources", "resource")):
            if name not in rule:
                yield required(f"{at}.{name}", f"resource rules must supply at least one {noun}")


def of_binding(new: Object, old: Object | None) -> Problems:
    role = new["roleRef"]
    yield from check.one_of("roleRef.apiGroup", role["apiGroup"], RBAC_GROUP)
    yield from check.one_of("roleRef.kind", role["kind"], *(["Role"] if new.namespace else []), "ClusterRole")
    yield from check.present("roleRef", role, "name")
    if old and role != old["roleRef"]:
        yield wrong("roleRef", role, "cannot change roleRef")
    for at, subject in items("", new, "subjects"):
        yield from check.present(at, subject, "name")
        yield from check.one_of(f"{at}.kind", subject["kind"], "ServiceAccount", "User", "Group")
        if subject["kind"] in ("User", "Group"):
            yield from check.one_of(f"{at}.apiGroup", subject["apiGroup"], RBAC_GROUP)
        elif subject["kind"] == "ServiceAccount":
            yield from check.subdomain(f"{at}.name", subject["name"] or None)
            yield from check.one_of(f"{at}.apiGroup", subject.get("apiGroup"), "")
            if not new.namespace:
                yield from check.present(at, subject, "namespace")
