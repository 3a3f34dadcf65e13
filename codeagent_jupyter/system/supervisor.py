"""Run a command for only as long as its parent lives: `supervisor.py PARENT_PID keep|end COMMAND...`.

A killed kernel cannot clean up, and a child that is busy in C code cannot notice. So this process leads the
command's process group, and exits as the command does. It watches the parent's id, and not a pipe, which
would stay open in every process that the kernel has forked.
"""

import os
import resource
import signal
import sys
import time

POLL_SECONDS = 0.1
GRACE_SECONDS = 1


def _end_group(group: int) -> None:
    os.killpg(group, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(group, signal.SIGKILL)


def _exit_with(code: int) -> None:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    os._exit(code)


def main(parent: int, keep_jobs: bool, command: list[str]) -> None:
    group = os.getpid()  # By name, so that it can never be the kernel's.

    def check(*_: object) -> None:
        if os.getppid() != parent:
            signal.setitimer(signal.ITIMER_REAL, 0)
            _end_group(group)

    # A signal to the group is meant for the command.
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGALRM})
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawn(command[0], command, os.environ, setsigmask=(), setsigdef=ignored_by_python)
    except OSError as error:
        sys.exit(f"{command[0]} could not be run: {error.strerror}")
    # The parent must see the pipes close when the command closes them.
    os.closerange(0, 3)
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS, POLL_SECONDS)
    _, status = os.waitpid(child, 0)
    check()
    if not keep_jobs and os.fork() == 0:
        time.sleep(GRACE_SECONDS)
        _end_group(group)
    _exit_with(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "keep", sys.argv[3:])
