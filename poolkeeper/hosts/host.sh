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

# survey DROPIN_FOLDER KNOB_PATTERN: facts, one a line, then those knobs and the ones that files set.
survey() {
  echo "clock $(date +%s)"
  condor_version 2>&1 | sed -n '1s/^/build /p'
  for file in "$1"/zz-poolkeeper-*; do [ ! -e "$file" ] || echo "dropin $file"; done
  set_in_files=$(condor_config_val -summary 2>/dev/null | sed -n 's/^\([A-Za-z0-9_.]*\) = .*/\1/p' | paste -sd '|')
  knobs=$(condor_config_val -subsystem STARTD -dump -verbose -info -expanded "$2|^($set_in_files)\$" 2>&1) || echo 'broken yes'
  printf '\n%s\n' "$knobs"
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

# put FILE TEXT: whole or not at all. HTCondor skips names that start with a dot.
put() {
  draft=${1%/*}/.${1##*/}
  name=$(uname -n)
  text=${2%%@HOSTNAME@*}${name%%.*}${2#*@HOSTNAME@}
  [ ! -e "$1" ] || [ "$text" != "$(cat "$1")" ] || return 0
  [ -d "${1%/*}" ] || (umask 022 && mkdir -p "${1%/*}") # A new host is closed before HTCondor is installed.
  if printf '%s\n' "$text" >"$draft" && chmod 644 "$draft" && sync "$draft" && mv "$draft" "$1"; then
    echo "changed $1"
  else
    rm -f "$draft"
    cannot_write "$1"
  fi
}

remove() {
  [ ! -e "$1" ] || { rm "$1" && echo "changed $1"; } || exit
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
