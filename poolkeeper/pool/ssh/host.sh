# The functions that poolkeeper runs on a host. They travel on standard input: nothing is installed.
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
read -r boot_id </proc/sys/kernel/random/boot_id
read -r began _ </proc/uptime

# in_time SECONDS: whether less has passed since the connection began.
in_time() {
  read -r now _ </proc/uptime
  [ $((${now%.*} - ${began%.*})) -lt "$1" ]
}

cannot_write() {
  echo "cannot write $1. Is the disk full or read-only?" >&2
  exit 1
}

# survey DROPIN_FOLDER KNOB_PATTERN DAEMON: facts, one a line, then those knobs and the ones that files set.
# They are the site's own, without poolkeeper's terms.
survey() (
  export POOLKEEPER_ASIDE=yes
  echo "clock $(date +%s)"
  condor_version 2>&1 | sed -n '1s/^/build /p'
  for file in "$1"/zz-poolkeeper-*; do [ ! -e "$file" ] || echo "dropin $file"; done
  set_in_files=$(condor_config_val -subsystem "$3" -summary 2>/dev/null | sed -n 's/^\([A-Za-z0-9_.]*\) @\?=.*/\1/p' | paste -sd '|')
  advertised=$(condor_config_val -subsystem "$3" STARTD_ATTRS 2>/dev/null | tr -cs A-Za-z0-9_ '|')
  knobs=$(condor_config_val -subsystem "$3" -dump -verbose -info -expanded "$2|^($advertised$set_in_files)\$" 2>&1) || echo 'broken yes'
  make_up "$knobs"
  printf '\n%s\n' "$knobs"
)

# make_up KNOBS: what else decides whether daemons start: the machine's size, and which folders it has.
make_up() {
  echo "make_up $(nproc) $(($(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo) >> 20))" /dev/nvidia[0-9]*
  printf '%s\n' "$1" | sed -n 's/^[A-Za-z0-9_.]* = \(\/[^ ]*\)$/\1/p' |
    while read -r path; do [ -e "$path" ] || echo "make_up no $path"; done
}

# told_off: whether the master's last such command was to turn all its daemons off. Nothing, with no log.
told_off() {
  log=$(condor_config_val -subsystem MASTER MASTER_LOG 2>/dev/null) && [ -r "$log" ] || return 0
  cat "$log.old" "$log" 2>/dev/null | grep -aE 'DAEMONS_O(N|FF)|STARTING UP' | tail -n 1 | grep -c DAEMONS_OFF || true
}

master_address() {
  head -n 1 "$(condor_config_val -subsystem MASTER MASTER_ADDRESS_FILE)" 2>/dev/null || true
}

# is_newest NAME SERIAL: a slow or frozen worker must not undo a later one's change.
is_newest() {
  exec 8>>"/run/poolkeeper-$1" && flock 8 || exit
  read -r last <"/run/poolkeeper-$1"
  [ "${last:-0}" -le "$2" ] && echo "$2" >"/run/poolkeeper-$1"
}

# for_this_host TEXT: with the host's own short name filled in, where the text asks for it.
for_this_host() {
  name=$(uname -n)
  case $1 in
    *'"@HOSTNAME@"'*) printf '%s' "${1%%@HOSTNAME@*}${name%%.*}${1#*@HOSTNAME@}" ;;
    *) printf '%s' "$1" ;;
  esac
}

# put FILE TEXT: whole or not at all. HTCondor skips names that start with a dot.
put() {
  draft=${1%/*}/.${1##*/}
  text=$(for_this_host "$2")
  [ ! -e "$1" ] || [ "$text" != "$(cat "$1")" ] || return 0
  [ -d "${1%/*}" ] || (umask 022 && mkdir -p "${1%/*}") # A new host is closed before HTCondor is installed.
  if printf '%s\n' "$text" >"$draft" && chmod 644 "$draft" && sync "$draft" && mv "$draft" "$1"; then
    echo "changed $1"
  else
    rm -f "$draft"
    cannot_write "$1"
  fi
}

# supply FILE TEXT: as put, if there is no such file.
supply() { [ -e "$1" ] || put "$@"; }

remove() {
  [ ! -e "$1" ] || { rm "$1" && echo "changed $1"; } || exit
}

# as_if FILE TEXT SCRIPT: run the script where FILE holds TEXT. No other process sees the change.
# A container may forbid that. The script then sees the files as they are.
as_if() {
  unshare --mount true 2>/dev/null || { echo 'untried yes' && eval "$3"; return; }
  scratch=$(mktemp -d) && trap 'rm -rf "$scratch"' EXIT || exit
  draft=$scratch/${1##*/} original=$draft target=$1
  [ -e "$1" ] || { original=$scratch target=${1%/*} && cp -a "$target/." "$scratch"; } || exit
  for_this_host "$2" >"$draft" || cannot_write "$draft"
  unshare --mount sh -c 'mount --bind "$1" "$2" && eval "$3"' - "$original" "$target" "$3"
}

# once FOLDER COMMAND SECONDS: start the command unless it ever was, wait a little, and say how it stands.
# With an empty COMMAND, only say. It is detached, to outlive the connection, and holds its lock while it runs.
once() {
  [ -n "$2" ] || [ -s "$1/started" ] || { echo 'unstarted yes' && return; }
  [ -d "$1" ] || find "${1%/*}" -mindepth 1 -maxdepth 1 -mtime +90 -exec rm -rf {} + 2>/dev/null
  (umask 077 && mkdir -p "$1") && exec 9>>"$1/lock" || cannot_write "$1"
  if flock -n 9 && [ ! -s "$1/started" ]; then
    echo "$boot_id" >"$1/started" && sync "$1/started" "$1" || cannot_write "$1"
    setsid sh -c 'sh -c "$2" >"$1/output" 2>&1 9>&-; echo $? >"$1/status"; sync "$1/status"' \
      poolkeeper "$1" "$2" </dev/null >/dev/null 2>&1 &
  fi
  exec 9>&-
  flock -w "$3" "$1/lock" true || echo 'running yes'
  [ "$(cat "$1/started")" = "$boot_id" ] || echo 'rebooted yes'
  echo "status $(cat "$1/status" 2>/dev/null)"
  echo
  tail -c 600 "$1/output" 2>/dev/null || true
}

# attempt COMMAND: for commands that are safe to repeat.
attempt() {
  output=$(sh -c "$1" 2>&1 </dev/null)
  printf 'status %s\n\n' $?
  printf '%s' "$output" | tail -c 600
}

# working_daemons: the kernel keeps 15 characters of a name. A new host may have no ps.
working_daemons() {
  grep -hsE '^condor_(startd|schedd|collecto|negotiat)' /proc/[0-9]*/comm || true
}

# dag_scripts: how many PRE and POST scripts DAGMan is running. A job's ad tells minutes late.
dag_scripts() {
  ps -e -o pid= -o ppid= -o comm= | awk '
    { parent[$1] = $2 }
    $3 ~ /^condor_(dagman|scheduni)/ { dagman[$1] = 1 }
    END { for (pid in parent) count += parent[pid] in dagman; print count + 0 }'
}

# starter_error: the last complaint of a starter in the past ten minutes. One that dies tells its shadow nothing.
starter_error() {
  find "$(condor_config_val LOG)" -maxdepth 1 -name 'StarterLog.*' ! -name '*.testing' -mmin -10 -exec tail -qn 12 {} + |
    grep -aiE 'error|fail|cannot|couldn.t' | grep -av 'initialize JobInfoCommunicator' | sort -s -k 1,2 | tail -n 1
}
