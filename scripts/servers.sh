# shellcheck shell=bash disable=SC2034 # the variables are for those who source this
# What the scripts that run a command beside a server have in common.

PATH=$PATH:/usr/sbin:/sbin
caches=${XDG_CACHE_HOME:-$HOME/.cache}/storm-rs
# A quick start matters more here than peak speed.
quick_jvm="-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData"

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Takes pairs of COMMAND:DEBIAN_PACKAGE.
require() {
    local pair packages=()
    for pair in "$@"; do
        command -v "${pair%:*}" >/dev/null || packages+=("${pair#*:}")
    done
    ((${#packages[@]})) || return 0
    if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
        die "install these packages first (Debian's names): ${packages[*]}"
    fi
    { apt-get update -qq && apt-get install -y -qq "${packages[@]}"; } >&2
}

# Takes NAME POM FOLDER [MAVEN_OPTION], and puts the dependencies of POM into FOLDER/lib unless they are there.
fetch_jars() (
    name=$1 pom=$2 folder=$3
    mkdir -p "$folder"
    exec 9>"$folder/lock"
    flock 9
    [[ -d $folder/lib ]] && exit
    require mvn:maven
    echo "${0##*/}: fetching $name into $folder" >&2
    rm -rf "$folder/partial"
    if ! mvn --batch-mode --file "$pom" "${@:4}" dependency:copy-dependencies \
        -DoutputDirectory="$folder/partial" >"$folder/maven.log" 2>&1; then
        tail -n 20 "$folder/maven.log" >&2
        die "Maven could not fetch $name"
    fi
    mv "$folder/partial" "$folder/lib"
)

# Makes ca.pem and ca.key in the current folder.
make_authority() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
        -subj /CN=authority -keyout ca.key -out ca.pem
}

# Signs a certificate for NAME with that authority.
certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
        -subj "/CN=$1" -keyout "$1.key" -out "$1.pem" -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
}

listens() {
    [[ -n $(ss -Hltn "sport = :$1") ]]
}

# Calls FUNCTION when the script ends, by a signal too.
at_any_exit() {
    # shellcheck disable=SC2064 # the name is known now
    trap "$1" EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
}
