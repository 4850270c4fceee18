"""Usage: stopwatch.py TIMEOUT COMMAND... Prints the command's status, wall time, CPU time and peak memory.

A child's peak memory starts at its parent's, so commands are measured from this bare interpreter.
"""

import os
import signal
import sys
import time


def main(timeout: int, command: list[str]) -> None:
    start = time.perf_counter()
    child = os.posix_spawnp(command[0], command, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(timeout)
    _, status, usage = os.wait4(child, 0)
    wall = time.perf_counter() - start
    signal.alarm(0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(os.waitstatus_to_exitcode(status), wall, usage.ru_utime + usage.ru_stime, peak)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
