# shellcheck shell=sh
# What each container runs. The nodes share a kernel, so its uptime orders the lines of both logs.
note() { echo "$(cut -d ' ' -f 1 /proc/uptime) $1 $2/$INDEX $POD" >>/log/runs; }
note start "$1"
sleep 5
note end "$1"
