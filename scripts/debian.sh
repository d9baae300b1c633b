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
