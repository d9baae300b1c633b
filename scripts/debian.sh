# shellcheck shell=bash
# Questions about this Debian system, for the set-up scripts.

# shellcheck source=/dev/null
codename=$(source /etc/os-release && echo "$VERSION_CODENAME")
export codename
keyring=${TANDEM_DEBIAN_KEYRING:-/usr/share/keyrings/debian-archive-keyring.gpg}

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
# Until apt has fetched its lists, it does not know whose a source is.
# shellcheck disable=SC2016  # apt expands these, not the shell
mirror_of() {
    local ask=(apt-get indextargets --format '$(REPO_URI)' 'Component: main' 'Identifier: Packages')
    {
        "${ask[@]}" "Codename: $1" 'Origin: Debian'
        "${ask[@]}" --no-release-info "Release: $1"
    } | sed -n 1p | grep .
}

# source_entry TYPE MIRROR SUITE
source_entry() {
    printf 'Types: %s\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: %s\n\n' \
        "$1" "$2" "$3" "$keyring"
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

# Prints those that are not installed.
missing_of() {
    local package packages
    packages=$(packages_of "$@") || return
    for package in $packages; do
        installed "$package" || echo "$package"
    done
}

require_known_release() {
    [[ $codename == bookworm || $codename == trixie ]] ||
        fail "Tandem installs on Debian 12 and 13, and this is ${codename:-another system}."
}
