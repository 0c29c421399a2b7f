"""The two works on Pods: filling a cache, and taking in watch events. Neither writes, so all share one set of Pods."""

import click

from benchmarks.figures import megabytes
from benchmarks.peers import report
from benchmarks.peers.cluster import NAMESPACE, account, for_each
from benchmarks.peers.contestants.cues import CAUGHT_UP, FILLED
from benchmarks.peers.pod import POD, new_pod, running_status
from benchmarks.peers.process import Contestant, ready
from benchmarks.peers.replay import record, replaying
from kit.testing import ControlPlane

ACCOUNT = "pod-reader"


class Pods:
    def __init__(self, plane: ControlPlane, namespace: str, count: int, events: int) -> None:
        self.plane, self.namespace, client = plane, namespace, plane.client()

        def create(number: int) -> None:
            pod = client.create(new_pod(number, namespace), field_manager="kube-controller-manager")
            client.patch(pod, {"status": running_status(number)}, subresource="status", field_manager="kubelet")

        client.create(NAMESPACE.new(namespace))
        for_each(create, range(count))
        self.kubeconfig = account(plane, ACCOUNT, namespace)
        self.recording = record(plane, namespace, events)
        listed = client.list(POD, namespace=namespace, convert=lambda pod: (pod.name, pod.resource_version))
        self.versions = dict(listed)
        self.kilobytes_each = len(self.recording.listed) / events / 1000

    def fill_cache(self, contestant: Contestant) -> report.Figures:
        earlier = len(self.plane.calls(ACCOUNT))
        with ready(contestant, self.kubeconfig, "cache", self.namespace, len(self.versions)) as process:
            process.go()
            process.expect(FILLED)
            seconds = process.seconds()
            process.come_to_rest()
            figures = {
                report.CPU: process.cpu_seconds(),
                report.TIME: seconds,
                report.PEAK_ADDED: megabytes(process.pid, peak=True) - process.megabytes_before,
                report.HELD: megabytes(process.pid) - process.megabytes_before,
                report.REQUESTS: len(self.plane.calls(ACCOUNT)) - earlier,
                report.START_UP_CPU: process.cpu_before,
                report.START_UP_MEMORY: process.megabytes_before,
            }
            process.check_cache(self.versions)
        return figures

    def take_events(self, contestant: Contestant) -> report.Figures:
        count = len(self.recording.events)
        with (
            replaying(self.plane, self.recording) as (replay, kubeconfig),
            ready(contestant, kubeconfig, "events", self.namespace, count) as process,
        ):
            process.go()
            process.expect(FILLED)
            if not replay.watched.wait(60):
                raise click.ClickException("it opened no watch")
            process.come_to_rest()
            process.start_clock()
            replay.flowing.set()
            process.expect(CAUGHT_UP)
            process.come_to_rest()
            figures = {report.CPU_PER_EVENT: process.cpu_seconds() / count * 1000}
            process.check_cache(self.recording.versions)
        return figures
