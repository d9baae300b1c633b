# shellcheck shell=bash
# Questions about this Debian system, for the set-up scripts.

# shellcheck source=/dev/null
codename=$(source /etc/os-release && echo "$VERSION_CODENAME")
export codename

fail() {
    echo "error: $*" >&2
    exit 1
}

installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

version_of() {
    dpkg-query -W -f '${Version}' "$1"
}

# Prints the address of the Debian mirror from which apt takes a suite. Fails if it has none.
mirror_of() {
    # shellcheck disable=SC2016  # apt expands this, not the shell
    apt-get indextargets --format '$(REPO_URI)' "Codename: $1" 'Component: main' \
        'Identifier: Packages' 'Origin: Debian'"$([[ $1 == *-backports ]] && echo ' Backports')" |
        sed -n 1p | grep .
}

# source_entry TYPE MIRROR SUITE
source_entry() {
    printf 'Types: %s\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: %s\n\n' \
        "$1" "$2" "$3" /usr/share/keyrings/debian-archive-keyring.gpg
}

# Prints the entries of these groups in requirements/debian.txt, one a line.
entries_of() {
    local group list
    list=$(dirname "${BASH_SOURCE[0]}")/../requirements/debian.txt
    for group in "$@"; do
        sed -n "s/^$group: //p" "$list" | tr ' ' '\n' | grep . ||
            fail "requirements/debian.txt has no group named $group."
    done
}

# Prints the packages of these groups that this release has.
packages_of() {
    entries_of "$@" | sed "s/@$codename\$//; /@/d" | sort -u
}

# Prints those that it does not have.
unpackaged_of() {
    entries_of "$@" | sed -n "/@$codename\$/d; s/@.*//p" | sort -u
}

# Prints those that are not installed, as arguments for `apt-get install`.
missing_of() {
    local package packages
    packages=$(packages_of "$@") || return
    for package in $packages; do
        if [[ $package == suricata && $codename == bookworm ]]; then
            if ! installed suricata || dpkg --compare-versions "$(version_of suricata)" lt 1:7; then
                printf '%s\n' {suricata,libhtp2}/bookworm-backports
            fi
        elif ! installed "$package"; then
            echo "$package"
        fi
    done
}

require_known_release() {
    [[ $codename == bookworm || $codename == trixie ]] ||
        fail "Tandem installs on Debian 12 and 13, and this is ${codename:-another system}."
}
