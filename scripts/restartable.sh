# shellcheck shell=bash disable=SC2154,SC2317 # the sourcing script sets the variables; traps call by name
# Runs a command beside a server on a free loopback port, which the command can stop and start.
#
# The sourcing script sets `script` to its own path, `folder_variable` to the name of the variable for the
# server's folder, `ready` to what the log says at each start, and `crash` to the signal of --stop. It defines:
#   lay_out      installs the server and fills $folder
#   choose PORT  exports the address
#   serve        runs the server in place of its shell

# Runs the server, and again whenever --start follows a --stop.
keep_server() {
    while :; do
        serve &
        echo $! >"$folder/pid"
        wait $! || true
        rm "$folder/pid"
        [[ -e $folder/stopped ]] || break
        while [[ -e $folder/stopped ]]; do sleep 0.05; done
    done
    touch "$folder/ended"
}

starts() {
    grep -c "$ready" "$folder/server.log" || true
}

# Waits until the server has started more than COUNT times. It fails if the server has ended.
await_start() {
    local deadline=$((SECONDS + 60))
    until (($(starts) > $1)); do
        [[ ! -e $folder/ended ]] && ((SECONDS < deadline)) || return 1
        sleep 0.05
    done
}

give_up() {
    tail -n 20 "$folder/server.log" >&2
    die "the server did not start"
}

stop_server() {
    touch "$folder/stopped"
    kill "-$crash" "$(cat "$folder/pid")"
    while [[ -e $folder/pid ]]; do sleep 0.05; done
}

finish() {
    [[ -z ${command:-} ]] || kill -TERM "$command" 2>/dev/null || true
    if [[ -n ${keeper:-} ]]; then
        # A keeper that a signal has ended has taken its server along.
        if [[ -e $folder/pid ]] && kill -0 "$keeper" 2>/dev/null; then stop_server || true; fi
        kill -KILL "$keeper" 2>/dev/null || true
        wait "$keeper" 2>/dev/null || true
    fi
    rm -rf "$folder"
}

run_beside_server() {
    folder=${!folder_variable:-}
    case ${1:-} in
    --keep-server)
        keep_server
        exit
        ;;
    --stop)
        [[ -e $folder/pid ]] || die "--stop is for a command that runs beside a server"
        stop_server
        exit
        ;;
    --start)
        [[ -e $folder/stopped ]] || die "--start is for a command that has called --stop"
        before=$(starts)
        rm "$folder/stopped"
        await_start "$before" || give_up
        exit
        ;;
    "" | -*) die "usage: scripts/${script##*/} COMMAND... | --stop | --start" ;;
    esac

    folder=$(mktemp -d -t "${script##*/}.XXXXXX")
    export "$folder_variable=$folder"
    at_any_exit finish
    lay_out

    # A server ends at once if its port is taken. These are below those that the kernel hands out.
    for tries_left in {9..0}; do
        choose $((10000 + RANDOM % 10000))
        rm -f "$folder/ended"
        : >"$folder/server.log"
        # The death signals cover a SIGKILL of this script.
        setpriv --pdeathsig KILL "$script" --keep-server >>"$folder/server.log" 2>&1 </dev/null &
        keeper=$!
        await_start 0 && break
        if [[ ! -e $folder/ended ]] || ((tries_left == 0)); then give_up; fi
    done

    # In the background, so that the traps run at once. env gives back the signals that bash takes
    # from background commands.
    env --default-signal=INT,QUIT setpriv --pdeathsig TERM "$@" <&0 &
    command=$!
    status=0
    wait "$command" || status=$?
    command=
    exit "$status"
}
