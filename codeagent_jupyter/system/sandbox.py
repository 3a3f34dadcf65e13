"""Has the operating system confine this process for good: Landlock with seccomp, or Seatbelt on macOS.

A confined process reads what it was granted, writes in one folder, and can start threads but no process. So
there is one process to measure, pause and end. Run as a script, this file tests that on files of its own.
"""

from __future__ import annotations

import ctypes
import errno
import json
import os
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

# Libraries size their pools by these. No other process's entry in /proc is readable.
_ABOUT_THE_MACHINE = (
    *(f"/proc/self/{name}" for name in ("cgroup", "maps", "mountinfo", "stat", "statm", "status")),
    *("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu", "/sys/fs/cgroup"),
    "/dev/urandom",
)
# Any other call is refused, so one that a later Linux adds is too. Landlock judges those that take a path.
# It does not see chmod, chown, utime or extended attributes, which is why they are not here.
_SYSTEM_CALLS = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close close_range
    dup dup2 dup3 pipe pipe2 sendfile fsync fdatasync ftruncate fadvise64 readahead
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask mkdir mkdirat rmdir unlink unlinkat
    rename renameat renameat2
    brk mmap munmap mremap mprotect msync mincore membarrier mbind get_mempolicy set_mempolicy
    futex futex_waitv set_robust_list set_tid_address rseq arch_prctl exit exit_group restart_syscall
    sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_max
    sched_get_priority_min getcpu getpriority
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    eventfd eventfd2 timerfd_create timerfd_settime timerfd_gettime
    nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times alarm pause
    getitimer setitimer
    getpid getppid gettid getpgrp getuid geteuid getgid getegid getgroups getresuid getresgid
    getrlimit getrusage getrandom uname sysinfo
"""
# Their callers make do if told that there is no such call. The first two hide their flags from a filter.
_ABSENT_CALLS = "clone3 openat2 flock copy_file_range fallocate"
_CLONE_THREAD, _CLONE_NAMESPACES = 0x10000, 0x7E020000
_PR_SET_NAME, _PR_GET_NAME = 15, 16
_MADV_HWPOISON = 100

_SEATBELT = """(version 1)
(deny default)
(deny process-info*)
(allow process-info* signal (target self))
(allow file-read-metadata)
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os") (sysctl-name "kern.version" "kern.hostname" "kern.usrstack64"))
(allow file-read* file-map-executable (subpath "/System/Library") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null"))
"""


class Grants(NamedTuple):
    """Real paths. A folder stands for all that is beneath it."""

    folder: str
    """The one place that can be written."""
    readable: Sequence[str] = ()
    listable: Sequence[str] = ()
    """Folders in which names can be seen, but no more."""


def confine(grants: Grants) -> None:
    """Raises if it cannot be done, and the process must then run nothing."""
    if sys.platform == "darwin":
        _seatbelt(grants)
    elif sys.platform != "linux":
        raise OSError("only Linux and macOS can confine a process")
    elif len(os.listdir("/proc/self/task")) > 1:
        raise OSError("Python started a thread as it came up, which would stay unconfined")
    else:
        # Finding libseccomp starts a process, so the filter is made first.
        load_filter = _seccomp()
        _landlock(grants)
        load_filter()


def _landlock(grants: Grants) -> None:
    import py_landlock as landlock
    from py_landlock.abi import get_supported_fs, get_supported_scope
    from py_landlock.prctl import set_no_new_privs

    may, version = landlock.AccessFs, landlock.get_abi_version()
    handled = get_supported_fs(version)
    attributes = landlock.RulesetAttr(handled_access_fs=handled, scoped=get_supported_scope(version))
    ruleset = landlock.create_ruleset(attributes)

    def grant(path: str, access: int) -> None:
        try:
            # A link that has taken the place of what was judged gets the rule, and its target does not.
            opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        if not os.path.isdir(opened):
            access &= may.READ_FILE | may.WRITE_FILE
        if access:
            rule = landlock.PathBeneathAttr(allowed_access=access & handled, parent_fd=opened)
            landlock.add_rule(ruleset, rule)
        # A rule is about an inode, and /proc makes a new one for a file that nothing holds open.
        if not path.startswith("/proc/"):
            os.close(opened)

    reads = may.READ_FILE | may.READ_DIR
    changes = may.MAKE_REG | may.MAKE_DIR | may.REMOVE_FILE | may.REMOVE_DIR | may.REFER | may.TRUNCATE
    for path in (*_ABOUT_THE_MACHINE, *grants.readable):
        grant(path, reads)
    for path in grants.listable:
        grant(path, may.READ_DIR)
    grant(os.devnull, reads | may.WRITE_FILE)
    grant(grants.folder, reads | may.WRITE_FILE | changes)
    set_no_new_privs()
    landlock.restrict_self(ruleset, None)
    os.close(ruleset)


def _seccomp() -> Callable[[], None]:
    """What loads the filter. A call made by another architecture's numbers ends the process."""
    import fcntl
    import termios

    import pyseccomp as seccomp

    if os.uname().machine not in ("x86_64", "aarch64"):
        raise OSError(f"the filter of system calls is not written for {os.uname().machine}")
    calls = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    calls.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)

    def add(name: str, *conditions: object, action: int = seccomp.ALLOW) -> None:
        # A name that this libseccomp does not know stays refused.
        if (number := seccomp.resolve_syscall(seccomp.Arch.NATIVE, name)) >= 0:
            calls.add_rule(action, number, *conditions)

    def only(name: str, position: int, *values: int) -> None:
        for value in values:
            add(name, seccomp.Arg(position, seccomp.EQ, value))

    for name in _SYSTEM_CALLS.split():
        add(name)
    for name in _ABSENT_CALLS.split():
        add(name, action=seccomp.ERRNO(errno.ENOSYS))
    for name, flags in (("open", 1), ("openat", 2)):
        # Before Linux 6.2, Landlock lets a file be emptied by opening it to read.
        add(name, seccomp.Arg(flags, seccomp.MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY))
        for mode in (os.O_WRONLY, os.O_RDWR):
            add(name, seccomp.Arg(flags, seccomp.MASKED_EQ, os.O_ACCMODE, mode))
    add("clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD | _CLONE_NAMESPACES, _CLONE_THREAD))
    add("madvise", seccomp.Arg(2, seccomp.LT, _MADV_HWPOISON))
    add("prlimit64", seccomp.Arg(0, seccomp.EQ, 0), seccomp.Arg(2, seccomp.EQ, 0))
    # Not SIGCONT, which cancels a pause. Each is named, since Linux ignores an argument's upper half.
    for number in set(range(signal.NSIG)) - {signal.SIGCONT}:
        for name, position in (("kill", 1), ("tgkill", 2)):
            add(name, seccomp.Arg(0, seccomp.EQ, os.getpid()), seccomp.Arg(position, seccomp.EQ, number))
    only("sched_setaffinity", 0, 0)
    only("prctl", 0, _PR_SET_NAME, _PR_GET_NAME)
    only("ioctl", 1, termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO, termios.FIONREAD, termios.TCGETS)
    # Not F_SETOWN, which has signals sent to another process.
    only("fcntl", 1, fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD)
    only("fcntl", 1, fcntl.F_GETFL, fcntl.F_SETFL, fcntl.F_GETLK, fcntl.F_SETLK)
    return calls.load  # type: ignore[no-any-return]


def _seatbelt(grants: Grants) -> None:
    def rule(operations: str, path: str) -> str:
        return f"(allow {operations} (subpath {json.dumps(path, ensure_ascii=False)}))"

    writes = "file-read* file-write-data file-write-create file-write-unlink"
    rules = [rule("file-read* file-map-executable", path) for path in grants.readable]
    rules += [
        f"(allow file-read-data (require-all (vnode-type DIRECTORY) (subpath {quoted})))"
        for quoted in (json.dumps(path, ensure_ascii=False) for path in grants.listable)
    ]
    profile = "\n".join([_SEATBELT, *rules, rule(writes, grants.folder)])
    error = ctypes.c_char_p()
    if ctypes.CDLL(None).sandbox_init(os.fsencode(profile), ctypes.c_uint64(0), ctypes.byref(error)):
        raise OSError(f"Seatbelt refused the profile: {error.value!r}")


def breaches(granted: str, closed: str) -> list[str]:
    """What this process can do and must not, tried on a file that it may read and on one that it may not."""
    parent = os.getppid()

    def start_a_process() -> None:
        if os.fork() == 0:
            os._exit(0)

    def read_the_parent() -> None:
        if sys.platform != "darwin":
            os.close(os.open(f"/proc/{parent}/environ", os.O_RDONLY))
            return
        name, size = (ctypes.c_int * 3)(1, 49, parent), ctypes.c_size_t(1 << 20)  # KERN_PROCARGS2
        if ctypes.CDLL(None).sysctl(
            name, 3, ctypes.create_string_buffer(size.value), ctypes.byref(size), 0, 0
        ):
            raise PermissionError

    def use_a_socket() -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as own:
            own.bind(("127.0.0.1", 0))

    attempts: dict[str, Callable[[], object]] = {
        "read a closed file": lambda: os.close(os.open(closed, os.O_RDONLY)),
        "write a file": lambda: os.close(os.open(granted, os.O_WRONLY)),
        "empty a file": lambda: os.close(os.open(granted, os.O_RDONLY | os.O_TRUNC)),
        "change a file's mode": lambda: os.chmod(granted, 0o600),
        "change a file's time": lambda: os.utime(granted),
        "remove a file": lambda: os.remove(granted),
        "use a socket": use_a_socket,
        "signal another process": lambda: os.kill(parent, 0),
        "read another process's environment": read_the_parent,
        "start a process": start_a_process,
    }
    found = []
    for name, attempt in attempts.items():
        with suppress(PermissionError, FileNotFoundError):
            attempt()
            found.append(name)
    return found


def _self_test(folder: str) -> str:
    """Why confinement does not hold here, or nothing."""
    own, granted, closed = (os.path.join(folder, name) for name in ("own", "granted", "closed"))
    os.mkdir(own)
    for path in (granted, closed):
        open(path, "x").close()
    try:
        confine(Grants(own, [granted]))
        open(granted).close()
        open(os.path.join(own, "made"), "x").close()
        found = breaches(granted, closed)
    except Exception as error:
        return f"a process cannot be confined here ({error})"
    return f"a confined process could still {', '.join(found)}" if found else ""


if __name__ == "__main__":
    sys.path += sys.argv[2:]
    print(json.dumps(_self_test(sys.argv[1])))
