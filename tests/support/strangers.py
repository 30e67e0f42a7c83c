#!/usr/bin/env python3
"""usage: strangers.py PORT READY-FILE

Calls that port of loopback as scanners and lost clients do, makes the file, and stays until it is ended.
"""

import pathlib
import random
import signal
import socket
import struct
import sys
import time


def call(port):
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            time.sleep(0.01)


port = int(sys.argv[1])
noise = random.Random(1)
silent = [call(port) for _ in range(150)]
unfinished_record = b"tutti-m1" + struct.pack("4I", 0, 1, 1, 32) + bytes(5)
for words in (b"", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", noise.randbytes(5000), unfinished_record,
              b"tutti-m1" + struct.pack("4I", 1, 0, 2, 0), b"tutti-m1" + struct.pack("4I", 0, 1, 1, 2**31)):
    with call(port) as line:
        line.sendall(words)
silent.append(call(port))
silent[-1].sendall(unfinished_record)
pathlib.Path(sys.argv[2]).touch()
signal.pause()
