# Keeps $MACHINEFEATURES/shutdowntime on a held host, as HSF-TN-2016-02 defines it.
# `functions` is the text of this file.
state=/var/lib/poolkeeper/pilots
kills_before=1800 # glideinWMS evicts its payloads this long before the shutdown time, and PanDA 600 s before.
ahead=7200        # How far off the time is kept while payloads are waited for.

# features_folder: where jobs are told to look. An ssh command has neither their environment nor a login's.
features_folder() {
  {
    condor_config_val -subsystem STARTER STARTER_JOB_ENVIRONMENT
    env | grep ^MACHINEFEATURES=
    cat /etc/environment /etc/profile.d/*.sh
    echo MACHINEFEATURES=/etc/machinefeatures
  } 2>/dev/null | sed -nE "s,^([^#]*[^#_[:alnum:]])?MACHINEFEATURES=[\"']*((/|http)[^\"'; ]*).*,\2,p" | head -n 1
}

# is_hosts_own FOLDER: in a shared one, the time would reach other hosts' pilots.
is_hosts_own() {
  [ -d "$1" ] && [ -O "$1" ] && ! stat -f -c %T "$1" | grep -qE 'nfs|cifs|smb|ceph|lustre|gpfs|afs|fuse'
}

lock() { exec 9>>"$state/lock" && flock -w 10 9; }

# tell_pilots SITE WELCOME_UNTIL CUT_OFF GATE_FILE
tell_pilots() {
  folder=$(cat "$state/folder" 2>/dev/null) && [ -d "$folder" ] || folder=$(features_folder)
  is_hosts_own "$folder" && mkdir -p "$state" && lock || return
  [ "$folder" = "$(cat "$state/folder" 2>/dev/null)" ] || { echo "$folder" >"$state/folder" && sync "$state/folder"; } || return
  echo "$2 $3 $4" >"$state/hold-$1" && refresh || return
  setsid sh -c 'eval "$functions" && renew' poolkeeper-pilots </dev/null >/dev/null 2>&1 9>&- &
}

# stop_telling_pilots SITE
stop_telling_pilots() { [ -e "$state/folder" ] && lock && rm -f "$state/hold-$1" && refresh; }

# renew: the host moves the time on by itself, so that a dead worker costs no payload.
renew() {
  exec 7>>"$state/renewer" && flock -n 7 && echo $$ >"$state/renewer" || return
  trap 'lock && put_back; exit' HUP INT TERM
  while [ -e "$state/folder" ]; do
    exec 9>&-
    sleep 60 7>&- &
    wait $!
    lock && refresh
  done
}

# refresh: write the earliest time that any installation's hold asks for. A hold lasts while its gate's file does.
refresh() {
  read -r folder <"$state/folder" && keep_sites shutdowntime && keep_sites grace_secs || return
  now=$(date +%s) grace=$(sites grace_secs) soonest=
  for hold in "$state"/hold-*; do
    [ -e "$hold" ] && read -r welcome_until cut_off gate_file <"$hold" && [ -e "$gate_file" ] || { rm -f "$hold" && continue; }
    moment=$(printf '%s\n' $((now + ahead)) $((now + ${grace:-0})) $((welcome_until + kills_before)) | sort -n | tail -n 1)
    [ "$cut_off" = 0 ] || moment=$(least "$moment" $((cut_off + kills_before)))
    soonest=$(least "$moment" $soonest)
  done
  [ -n "$soonest" ] || { put_back && rm "$state/folder"; return; }
  own=$(sites shutdowntime)
  [ "${own:-0}" -le "$now" ] || soonest=$(least "$soonest" "$own")
  [ -e "$state/grace_secs" ] || publish grace_secs "$(least $ahead $((soonest > now ? soonest - now : 0)))"
  # On a full disk, a time that cannot be moved on must not stay.
  publish shutdowntime "$soonest" || { put_back && false; }
}

least() { printf '%s\n' "$@" | sort -n | head -n 1; }

# is_ours KEY: our files are dated 1970. That mark outlasts a crash, and goes when the site writes to one.
is_ours() { [ "$(stat -c %Y "$folder/$1" 2>/dev/null)" = 1 ]; }

# keep_sites KEY: remember what the site has put there, if anything, even since the hold began.
keep_sites() {
  is_ours "$1" && return
  [ -e "$folder/$1" ] || { rm -f "$state/$1"; return; }
  cp -aT --remove-destination "$folder/$1" "$state/$1" && sync "$state"
}

# sites KEY: the site's own value, if it is a number.
sites() { grep -sxE -m 1 '[1-9][0-9]{0,11}' "$state/$1"; }

# publish KEY VALUE
publish() {
  draft=$(mktemp "$folder/.poolkeeper.XXXXXX") || return
  echo "$2" >"$draft" && chmod 644 "$draft" && touch -d @1 "$draft" && mv -T "$draft" "$folder/$1" ||
    { rm -f "$draft" && false; }
}

put_back() {
  read -r folder <"$state/folder" || return
  for key in shutdowntime grace_secs; do
    ! is_ours $key || { rm "$folder/$key" && { [ ! -e "$state/$key" ] || cp -aT "$state/$key" "$folder/$key"; }; } || return
  done
}
