# What the scripts share: installing what is missing, and building under build/. Sourced by bash.
# It never changes folder, reads stdin or writes to stdout: those belong to the program.
# shellcheck shell=bash
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
build_packages=(gcc libc6-dev meson ninja-build pkg-config libck-dev libjemalloc-dev)
# shellcheck disable=SC2034 # for the scripts that source this
test_packages=(libcriterion-dev python3 libnats-dev openssl)
PATH=$PATH:/usr/sbin:$root/build/unpacked # Debian puts nats-server in the first

say() {
    echo "${0##*/}: $*" >&2
}

# die STATUS MESSAGE
die() {
    say "$2"
    exit "$1"
}

# Whether what a Debian package provides is here, however it came.
have() {
    local cc cxx # either may have several words, as in "ccache cc"
    read -ra cc <<<"${CC:-cc}"
    read -ra cxx <<<"${CXX:-c++}"
    case $1 in
    gcc) command -v "${cc[0]}" ;;
    libc6-dev) "${cc[@]}" -E -include stdio.h -x c /dev/null ;;
    ninja-build) command -v ninja ;;
    erlang-base) command -v erlc ;;
    libcaf-dev) "${cxx[@]}" -std=c++17 -E -include caf/config.hpp -x c++ /dev/null ;;
    libclang-rt-dev) compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.fuzzer*" ;;
    python3-dev) [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    libnats-dev) pkg-config --exists libnats ;;
    libck-dev | libjemalloc-dev | libcriterion-dev)
        local module=${1#lib}
        pkg-config --exists "${module%-dev}"
        ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

missing_among() {
    local package
    for package; do
        have "$package" || echo "$package"
    done
}

# Waits for the lock NAME, and holds it on descriptor 9 until the calling shell ends.
lock() {
    mkdir -p "$root/build" || die 1 "cannot create $root/build"
    exec 9>"$root/build/$1.lock"
    flock --nonblock 9 || { say "waiting for another script to finish with $1" && flock 9; }
}

# need PACKAGE...
need() (
    [[ $(missing_among "$@") ]] || return 0
    lock packages
    mapfile -t missing < <(missing_among "$@")
    ((${#missing[@]})) || return 0
    have apt-get || die 1 "there is no apt-get here; install the equivalents of: ${missing[*]}"
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    if ((EUID)); then
        have sudo || die 1 "there is no sudo here; as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "installing ${missing[*]}"
    "${apt[@]}" update 9>&- || say "some package lists are out of date; trying them anyway"
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" 9>&- ||
        die 1 "could not install ${missing[*]}"
) </dev/null >&2

# need_unpacked PACKAGE PATH
# Takes one program out of a package whose installation would start a server, on every address.
need_unpacked() (
    local program=${2##*/}
    have "$program" && return
    lock packages
    have "$program" && return
    have apt-get || die 1 "there is no apt-get here; put $program on PATH"
    say "unpacking $program from the package $1 into build/unpacked"
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    mkdir -p "$folder/lists/partial" "$folder/cache" "$root/build/unpacked"
    cd "$folder"
    apt=(apt-get -qq -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder/cache"
        -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update 9>&- || say "some package lists are out of date; trying them anyway"
    "${apt[@]}" download "$1" 9>&- || die 1 "could not download $1"
    dpkg-deb --fsys-tarfile "$1"_*.deb | tar -x ".$2"
    mv ".$2" "$root/build/unpacked"
) </dev/null >&2

need_nats() {
    need libnats-dev && need_unpacked nats-server /usr/sbin/nats-server
}

# configure NAME MESON_OPTION...
# Sets up build/NAME, afresh if the options, the checkout's place, the compilers or the NATS client
# have changed. The caller holds the lock NAME.
configure() {
    local folder=$root/build/$1
    local setup
    setup="$root ${*:2} ${CC:-cc} $(command -v nvcc || true)"
    setup+=" $(missing_among libnats-dev)"
    [[ -f $folder/setup && $(<"$folder/setup") == "$setup" ]] && return
    say "configuring build/$1"
    rm -rf "$folder"
    local output
    output=$(meson setup "$folder" "$root" "${@:2}" 2>&1 </dev/null) ||
        die 1 "meson setup failed:"$'\n'"$output"
    echo "$setup" >"$folder/setup"
}

# compile NAME [TARGET...]
compile() {
    local quiet=(--quiet)
    [[ ! -t 2 ]] || quiet=() # on a terminal, progress takes one line
    ninja "${quiet[@]}" -C "$root/build/$1" "${@:2}" </dev/null >&2 || die 1 "the build failed"
}

# build_optimised TARGET
build_optimised() {
    need "${build_packages[@]}"
    (
        lock release
        configure release --buildtype=release -Dtests=disabled
        compile release "$1"
    )
}

# run_optimised TARGET PROGRAM ARGUMENT...
run_optimised() {
    build_optimised "$1"
    exec "$root/build/release/$2" "${@:3}"
}
