#!/usr/bin/env bash
# {{ mark }}
# Builds ./ccx: the calculix-ccx source package of Debian or Ubuntu, with these materials inside.
# It needs no root. CalculiX's own files are compiled once, in CALCULIX_BUILD, with CALCULIX_FLAGS.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=${CALCULIX_BUILD:-${XDG_CACHE_HOME:-$HOME/.cache}/duhem-calculix}
flags="${CALCULIX_FLAGS:--O2} -w"
# The libraries are the system's, so the compilers must be too, and not a conda environment's.
export PATH=/usr/bin:/bin LC_ALL=C

fail() { echo "$1" >&2; exit 2; }

needed="{{ debian_packages | join(" ") }}"
for package in $needed; do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        fail "This needs Debian or Ubuntu, and: sudo apt-get update && sudo apt-get install $needed"
done

mkdir -p "$work"
cd "$work"
exec 9>lock
flock 9

if [ ! -d source ]; then
    # Ask the archive that offers the program for its source, with package lists of our own.
    read -r archive suite _ < <(apt-cache madison calculix-ccx | cut -d'|' -f3) ||
        fail "apt knows no calculix-ccx. Run: sudo apt-get update"
    rm -rf fetch
    mkdir -p fetch/lists/partial fetch/cache
    echo "deb-src $archive ${suite/\// }" >fetch/sources.list
    apt=(apt-get -qq -o "Dir::Etc::sourcelist=$PWD/fetch/sources.list" -o Dir::Etc::sourceparts=-
        -o "Dir::State::lists=$PWD/fetch/lists" -o "Dir::Cache=$PWD/fetch/cache")
    (cd fetch && "${apt[@]}" update && "${apt[@]}" source calculix-ccx)
    mv "$(dirname "$(find fetch -name umat_user.f)")" source
    rm -rf fetch
fi

cd source
grep -q duhem_tell resultsmech.f ||
    sed -i 's/^\( *\)call mechmodel(/\1call duhem_tell(t0l,iperturb)\n&/' resultsmech.f
main=$(basename ccx_[0-9]*[0-9].c .c)
make -s -j"$(nproc)" CC=gcc FC=gfortran FFLAGS="$flags -fallow-argument-mismatch" \
    CFLAGS="$flags -I/usr/include/spooles -DARCH=Linux -DSPOOLES -DARPACK -DMATRIXSTORAGE -DUSE_MT=1" \
    "$main.o" "$main.a" >/dev/null

# Ours come before the archive, so they stand in for its empty umat_user. Its own umat stays.
gcc -O2 -DDUHEM_UMAT=duhem_umat -c "$here/umat.c" -o ../umat.o
gcc -O2 -c "$here/calculix.c" -o ../calculix.o
gfortran -o "$here/ccx" "$main.o" ../calculix.o ../umat.o "$main.a" \
    -lspooles -lpthread -larpack -llapack -lblas -lm -fopenmp
echo "Built $here/ccx"
