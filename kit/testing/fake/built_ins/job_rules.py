"""What the server refuses in Jobs and CronJobs."""

import re
from collections.abc import Iterator

from kit.objects import LabelSelector, Object
from kit.objects.codec import Json
from kit.testing.fake.built_ins import field_errors as check
from kit.testing.fake.built_ins.field_errors import Problems, required, wrong
from kit.testing.fake.built_ins.pod_rules import of_template
from kit.testing.fake.built_ins.workload_rules import is_readable, of_template_labels

UID_LABEL = "batch.kubernetes.io/controller-uid"
_COUNTS = ("parallelism", "completions", "activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished")
_FROZEN = ("selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "managedBy", "successPolicy")
_SCHEDULING = ("nodeSelector", "tolerations", "schedulingGates")
# For each field of a schedule: its lowest value, its highest value, and the names of its values from the lowest on.
_CRON_FIELDS = (
    (0, 59, ""),
    (0, 23, ""),
    (1, 31, ""),
    (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    (0, 6, "sun mon tue wed thu fri sat"),
)


def generated_labels(job: Object) -> Json:
    return {
        "controller-uid": job.uid,
        "job-name": job.name,
        UID_LABEL: job.uid,
        "batch.kubernetes.io/job-name": job.name,
    }


def _of_run(path: str, spec: Json) -> Problems:
    """The rules that a Job and a CronJob's template share."""
    yield from check.not_negative(path, spec, *_COUNTS)
    yield from check.one_of(f"{path}.completionMode", spec.get("completionMode"), "NonIndexed", "Indexed")
    if spec.get("completionMode") == "Indexed" and "completions" not in spec:
        yield required(f"{path}.completions", "when completion mode is Indexed")
    yield from of_template(f"{path}.template", spec["template"])
    at, policy = f"{path}.template.spec.restartPolicy", spec["template"]["spec"]["restartPolicy"]
    if policy == "Always":
        yield required(at, 'valid values: "OnFailure", "Never"')
    elif policy == "OnFailure" and "podFailurePolicy" in spec:
        yield wrong(at, policy, 'only "Never" is supported when podFailurePolicy is specified')
    else:
        yield from check.one_of(at, policy, "OnFailure", "Never")


def of_job_spec(path: str, spec: Json) -> Problems:
    yield from _of_run(path, spec)
    if "selector" not in spec:
        yield required(f"{path}.selector")
    yield from check.selector(f"{path}.selector", spec.get("selector"))
    yield from of_template_labels(path, spec)


def of_job(new: Object, old: Object | None) -> Problems:
    if not new["spec"]["manualSelector"] and "selector" in new["spec"]:
        yield from _of_generated_selector(new, old)
    if old is None:
        return
    spec, earlier = new["spec"], old["spec"]
    yield from check.unchanged("spec", spec, earlier, *_FROZEN)
    if spec["completionMode"] != "Indexed":
        yield from check.unchanged("spec", spec, earlier, "completions")
    elif spec.get("completions") not in (None, earlier.get("completions"), spec["parallelism"]):
        yield wrong("spec.completions", spec["completions"], "can only be modified in tandem with spec.parallelism")
    templates = [spec["template"], earlier["template"]]
    if earlier["suspend"] and "startTime" not in old["status"]:
        templates = [_without_scheduling(each["spec"]) for each in templates]
    if templates[0] != templates[1]:
        # The server prints the whole template. Its environment can hold secrets, so the fake does not.
        yield wrong("spec.template", {}, "field is immutable")


def _without_scheduling(pod_spec: Json) -> Json:
    """The part that cannot change even while a Job is suspended and has never run."""
    return pod_spec | dict.fromkeys(_SCHEDULING) | {"affinity": pod_spec.get("affinity", {}) | {"nodeAffinity": None}}


def _of_generated_selector(job: Object, old: Object | None) -> Problems:
    expected, selector = generated_labels(job), job["spec"]["selector"]
    if old and UID_LABEL not in old["spec"]["template"]["metadata"].get("labels", {}):
        expected = {key: value for key, value in expected.items() if "/" not in key}
    labels = job["spec"]["template"]["metadata"].get("labels", {})
    for key, value in expected.items():
        at, rule = f"spec.template.metadata.labels[{key}]", f"must be '{value}'"
        if labels.get(key) != value:
            yield wrong(at, labels, rule) if key in labels else required(at, rule)
    if is_readable(selector) and not LabelSelector(selector).matches(expected):
        yield wrong("spec.selector", selector, "`selector` not auto-generated")


def of_cron_job_spec(path: str, spec: Json) -> Problems:
    yield from check.present(path, spec, "schedule")
    if spec["schedule"] and (problem := next(_of_schedule(spec["schedule"]), None)):
        yield wrong(f"{path}.schedule", spec["schedule"], problem)
    limits = ("startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit")
    yield from check.not_negative(path, spec, *limits)
    yield from check.one_of(f"{path}.concurrencyPolicy", spec["concurrencyPolicy"], "Allow", "Forbid", "Replace")
    at, job = f"{path}.jobTemplate.spec", spec["jobTemplate"]["spec"]
    yield from _of_run(at, job)
    if "selector" in job:
        yield wrong(f"{at}.selector", job["selector"], "`selector` will be auto-generated")
    if job.get("manualSelector"):
        yield check.unsupported(f"{at}.manualSelector", job["manualSelector"], ("nil", "false"))


def _of_schedule(schedule: str) -> Iterator[str]:
    """Only the first problem counts."""
    fields = schedule.split()
    if "TZ" in schedule:
        yield "cannot use TZ or CRON_TZ in schedule, use timeZone field instead"
    elif schedule.startswith("@"):
        if not re.fullmatch(
            r"@(yearly|annually|monthly|weekly|daily|midnight|hourly|every ([\d.]+[a-zµ]+)+)", schedule
        ):
            yield f"unrecognized descriptor: {schedule}"
    elif len(fields) != len(_CRON_FIELDS):
        yield f"expected exactly 5 fields, found {len(fields)}: [{' '.join(fields)}]"
    else:
        for field, (lowest, highest, names) in zip(fields, _CRON_FIELDS, strict=True):
            for part in filter(None, field.split(",")):
                yield from _of_range(part, lowest, highest, names.split())


def _of_range(text: str, lowest: int, highest: int, names: list[str]) -> Iterator[str]:
    span, slash, step = text.partition("/")
    ends = [str(lowest), str(highest)] if span in ("*", "?") else span.lower().split("-", 1)
    words = [str(lowest + names.index(each)) if each in names else each for each in ends] + [step if slash else "1"]
    if unreadable := [each for each in words if not re.fullmatch("[0-9]+", each)]:
        yield f"failed to parse int from {unreadable[0]}"
        return
    start, end = int(words[0]), highest if slash and len(ends) == 1 else int(words[-2])
    if start < lowest:
        yield f"beginning of range ({start}) below minimum ({lowest}): {text}"
    if end > highest:
        yield f"end of range ({end}) above maximum ({highest}): {text}"
    if start > end:
        yield f"beginning of range ({start}) beyond end of range ({end}): {text}"
    if not int(words[-1]):
        yield f"step of range should be a positive number: {text}"
