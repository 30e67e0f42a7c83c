#!/usr/bin/env python3
"""usage: circles.py MOST OBJECT...

Fails if more than MOST of the object files need each other in a circle.
"""

import subprocess
import sys


def symbols(paths, option):
    """Returns pairs of an object and a name. One nm does all, since each takes long to start."""
    listing = subprocess.check_output(["nm", "--print-file-name", "--extern-only", option, *paths], text=True)
    return [(line.rsplit(":", 1)[0], line.split()[-1]) for line in listing.splitlines()]


def reachable(start, needs):
    seen, unvisited = {start}, [start]
    while unvisited:
        fresh = needs[unvisited.pop()] - seen
        seen |= fresh
        unvisited += fresh
    return seen


most, objects = int(sys.argv[1]), sys.argv[2:]
home = {name: path for path, name in symbols(objects, "--defined-only")}
needs = {path: set() for path in objects}
for path, name in symbols(objects, "--undefined-only"):
    if name in home:
        needs[path].add(home[name])
if not any(needs.values()):
    sys.exit("no object needs another")
reach = {path: reachable(path, needs) for path in objects}
circles = {frozenset(other for other in reach[path] if path in reach[other]) for path in objects}
largest = max(circles, key=len)
print(*sorted(largest))
sys.exit(len(largest) > most)
