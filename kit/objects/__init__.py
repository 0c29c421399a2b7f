"""Kubernetes objects as plain data, and pure functions on them. Nothing here does I/O."""

from kit.objects.access import Access, cluster_role
from kit.objects.codec import deep_copy
from kit.objects.conditions import find_condition, set_condition, timestamp
from kit.objects.crd.cel_rules import IMMUTABLE, Rule
from kit.objects.crd.definition import Column, Scale, custom_resource_definition
from kit.objects.crd.type_schemas import ATOMIC, Condition, Int32, IntOrString, Quantity, Schemaless, Time, list_by
from kit.objects.crd.validation import CrdSchema
from kit.objects.durations import parse_duration
from kit.objects.names import annotations_problem, label_problem, name_problem, namespace_problem
from kit.objects.object import Kind, Object
from kit.objects.owners import is_owned_by, owner_reference
from kit.objects.patches import changed_fields, merge_patch_between, without_nulls
from kit.objects.paths import path_text
from kit.objects.quantities import canonical_quantity
from kit.objects.selectors import FieldSelector, LabelSelector
from kit.objects.takeover import reassigned_managed_fields

__all__ = [
    "ATOMIC",
    "IMMUTABLE",
    "Access",
    "Column",
    "Condition",
    "CrdSchema",
    "FieldSelector",
    "Int32",
    "IntOrString",
    "Kind",
    "LabelSelector",
    "Object",
    "Quantity",
    "Rule",
    "Scale",
    "Schemaless",
    "Time",
    "annotations_problem",
    "canonical_quantity",
    "changed_fields",
    "cluster_role",
    "custom_resource_definition",
    "deep_copy",
    "find_condition",
    "is_owned_by",
    "label_problem",
    "list_by",
    "merge_patch_between",
    "name_problem",
    "namespace_problem",
    "owner_reference",
    "parse_duration",
    "path_text",
    "reassigned_managed_fields",
    "set_condition",
    "timestamp",
    "without_nulls",
]
