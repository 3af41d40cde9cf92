# A trial start: throw-away daemons read the host's config, cut off from the pool and from the live ones.
# A starting startd removes what it takes for leftovers, so a trial must be able to write nothing that lasts.

# trial FUNCTIONS OVERRIDES DAEMON...: facts, one a line. FUNCTIONS is the text of this file.
trial() {
  functions=$1 overrides=$2 && shift 2
  for daemon in MASTER "$@"; do check_address "$daemon"; done
  for daemon in $(with_helpers "$@"); do
    # A log's folder may be out of the trial's sight. One that does not exist is left for the daemon to find.
    log=$(condor_config_val -subsystem "$daemon" "${daemon}_LOG" 2>/dev/null)
    [ ! -d "${log%/*}" ] || overrides=$(printf '%s\n' "$overrides" "$daemon.${daemon}_LOG = \$(LOG)/$daemon")
  done
  set -- "$(condor_config_val FULL_HOSTNAME)" "$(condor_config_val -subsystem STARTD LOG SPOOL EXECUTE LOCK RUN)" "$@"
  # As one text, since a trial sees neither /run nor the network, which an included command may need.
  { condor_config_val -subsystem STARTD -summary && printf '%s\n' "$overrides"; } |
    timeout -k 1 45 unshare --mount --net --ipc --pid --fork --kill-child --mount-proc \
      sh -c "$functions"'
        cut_off "$1" "$2" 2>/dev/null && shift 2 && start_daemons "$@" &&
          open_logs $(with_helpers "$@") && echo "tried yes"' trial "$@" 2>/dev/null
  true
}

# with_helpers DAEMON...: these, and the others that would read the config with them.
with_helpers() {
  echo MASTER SHARED_PORT "$@" | sed 's/STARTD/& STARTER/; s/SCHEDD/& SHADOW/'
}

# check_address DAEMON: a trial has only the loopback, so the host's own network is judged outside it.
# A tool only warns of what would end a daemon.
check_address() {
  address=$(condor_config_val -subsystem "$1" IP_ADDRESS 2>&1)
  case $address in
    *_network_interfaces:*) echo "died $1 ${address#*_network_interfaces:?:}" | head -n 1 ;;
    *.*) grep -qsw -- "-- $address" /proc/net/fib_trie || echo "died $1 NETWORK_INTERFACE gives $address, which is not this host's" ;;
  esac
}

# cut_off HOST FOLDERS: keep the config from standard input, make every file system read-only, and hide the rest.
cut_off() {
  folders=$(for folder in $2; do
    [ ! -d "$folder" ] || stat -L -c "%a %u %g $(readlink -f "$folder")" "$folder"
  done | sort -k 4)
  stage=/run/poolkeeper && umask 022 && mount -n -t tmpfs -o mode=755 tmpfs /run && mkdir $stage || return
  cat >$stage/config && printf '%s\n' "$folders" >$stage/folders || return
  mkdir $stage/sys $stage/dev && mount -n -t sysfs sysfs $stage/sys || return
  echo 9 >$stage/sys/class/net/lo/flags && umount -n $stage/sys || return # Up, on a host that may have no `ip`.
  # Slots may be defined by their GPUs, so those stay in sight. Disks and the volume manager do not.
  cp -a /dev/null /dev/zero /dev/random /dev/urandom /dev/nvidia* /dev/dri /dev/kfd $stage/dev
  echo "127.0.0.1 $1 localhost" >$stage/hosts
  mount -n --bind /proc/sys /proc/sys && mount -n --bind $stage/hosts /etc/hosts || return
  for point in $(writable_mounts); do mount -n -o remount,bind,ro "$(printf '%b' "$point")"; done
  [ ! -w / ] && [ -z "$(writable_mounts)" ] && mount -n --bind $stage/dev /dev || return
  for folder in /tmp /var/tmp; do mount -n -t tmpfs tmpfs $folder || return; done
  while read -r mode owner group folder; do
    mkdir -p "$folder" || return
    mount -n -t tmpfs -o "size=100T,mode=$mode,uid=$owner,gid=$group" tmpfs "$folder" || return
  done <$stage/folders
}

# writable_mounts: those in sight. One that a later mount covers cannot be reached.
writable_mounts() {
  while read -r _ _ _ _ point options rest; do
    case "$point $options $rest" in '/run '* | '/proc '* | *' - autofs '* | "$point ro"*) continue ;; esac
    [ ! -w "$(printf '%b' "$point")" ] || printf '%s\n' "$point"
  done </proc/self/mountinfo
}

# start_daemons DAEMON...: the master goes first, since the others need its shared port.
start_daemons() {
  export CONDOR_CONFIG=$stage/config
  start MASTER 'all daemons were started\|SHARED_PORT .* exited'
  for daemon; do start "$daemon" 'DaemonCore: .*command socket'; done
  for daemon in "$@" MASTER; do
    # A daemon takes up a signal only when its start-up is over, and then exits with 0.
    read -r pid <"$stage/$daemon.pid" && kill -TERM "$pid"
    wait "$pid" || echo "died $daemon $(grep -m 1 'ERROR "' "$stage/$daemon.log" || tail -n 2 "$stage/$daemon.log" | paste -s)"
  done
  sed -n 's/.*Failed to insert ClassAd attribute \([^ ]*\) = .*/dropped \1/p' $stage/*.log | sort -u
  wanted='Requirements|Start|WithinResourceLimits|SlotBrokenReason|Poolkeeper\w*'
  sed -nE "s/.*BEGIN CLASSAD.*/slot/p; s/^($wanted) = /slot \\1 /Ip" $stage/*.log
}

# open_logs DAEMON...: `start` has a daemon log to its terminal, which skips the settings for its own logs.
# So each starts once more, as far as its PID file, which comes just after those.
open_logs() {
  for daemon; do
    "$(condor_config_val "$daemon")" -f -pidfile "/tmp/$daemon.up" >"$stage/$daemon.out" 2>&1 </dev/null &
    until [ -e "/tmp/$daemon.up" ] || ! is_alive $!; do sleep 0.02; done
    kill -KILL $!
    [ -e "/tmp/$daemon.up" ] ||
      cat "$(condor_config_val LOG)/dprintf_failure.$daemon" "$stage/$daemon.out" | grep -v 'fatal error in pid' |
      paste -s -d ' ' | sed -n "/Read-only/d; s/./died $daemon &/p"
  done
}

is_alive() { grep -qs '^State:.[^Z]' "/proc/$1/status"; }

# start DAEMON PATTERN: until its log has the pattern, or it has ended.
start() {
  "$(condor_config_val "$1")" -f -t >"$stage/$1.log" 2>&1 </dev/null &
  echo $! >"$stage/$1.pid"
  until grep -qs "$2" "$stage/$1.log" || ! is_alive $!; do sleep 0.02; done
}
