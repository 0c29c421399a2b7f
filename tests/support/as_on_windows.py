"""Runs the Python code in its argument without the modules and names that only POSIX has.

The kit's dependencies are imported first, because they would look for the parts of Python that only Windows has.
"""

import importlib
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import time

PACKAGES = ("controllers", "events", "kit")
POSIX_MODULES = "fcntl grp posix pty pwd resource syslog termios tty"
POSIX_NAMES = {
    os: "O_CLOEXEC O_NOFOLLOW O_NONBLOCK WNOHANG chown fork getegid geteuid getgid getloadavg getpgid getuid killpg "
    "mkfifo register_at_fork sched_getaffinity setsid sysconf uname wait",
    select: "epoll poll",
    signal: "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1 SIGUSR2 alarm pause pthread_kill "
    "pthread_sigmask setitimer siginterrupt",
    socket: "AF_UNIX MSG_DONTWAIT SO_REUSEPORT",
    time: "CLOCK_BOOTTIME CLOCK_MONOTONIC clock_gettime tzset",
}


def import_everything():
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith(".__main__"):
                importlib.import_module(module.name)


if __name__ == "__main__":
    import_everything()
    for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
        del sys.modules[name]
    sys.modules.update(dict.fromkeys(POSIX_MODULES.split()))
    for module, names in POSIX_NAMES.items():
        for name in names.split():
            vars(module).pop(name, None)
    subprocess.Popen.kill = subprocess.Popen.terminate  # as on Windows, which has no SIGKILL
    sys.platform = "win32"
    exec(sys.argv.pop(1))
