#!/bin/sh
# Starts the topology's executable as one task of a Storm worker, in the jar's unpacked resources.
set -eu

program=storm-rust/program

built_for=$(cat storm-rust/machine)
host=$(uname -m)
if [ "$(uname -s)" != Linux ] || { [ -n "$built_for" ] && [ "$built_for" != "$host" ]; }; then
    echo "the executable is built for Linux on $built_for, but this host is $(uname -s) on $host" >&2
    exit 126
fi

# Storm drops file modes as it unpacks, and a Docker worker sees the result read-only.
if [ ! -x "$program" ] && ! chmod +x "$program" 2>/dev/null; then
    copy=../shared_by_topology/storm-rust-program
    if [ ! -x "$copy" ]; then
        partial=$(mktemp "$copy.XXXXXX")
        cp "$program" "$partial"
        chmod +rx "$partial"
        mv "$partial" "$copy"
    fi
    program=$copy
fi

if [ ! -x "$program" ]; then
    echo "$PWD does not let programs run: storm.local.dir must not be on a noexec file system" >&2
    exit 126
fi

# It names the process, so that programs which the task starts are not taken for workers.
export STORM_RUST_WORKER=$$
exec "$program"
