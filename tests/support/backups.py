"""Backs up a control plane's etcd and restores it, which takes the cluster and its resource versions back in time."""

import shutil

from kit.runtime.facade import core_of


def back_up(plane, folder):
    """A copy of the running etcd's data, as a crash would leave it."""
    shutil.copytree(core_of(plane).folder / "etcd", folder)


def restore(plane, folder):
    """Stop the API server and etcd, and start both again on the copy."""
    programs = core_of(plane)
    _, *arguments = programs._processes["etcd"].args
    plane.stop_api_server()
    programs.kill("etcd")
    shutil.rmtree(programs.folder / "etcd")
    shutil.copytree(folder, programs.folder / "etcd")
    programs.spawn("etcd", *arguments)
    plane.start_api_server()
