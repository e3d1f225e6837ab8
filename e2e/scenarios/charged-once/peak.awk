# The most Mi that pods held at once on the node, or in the team, named by `where`.
# It reads one line for each change of a pod: UID,NODE,TEAM,PHASE,MEMORY
BEGIN { FS = "," }
$2 != "" && ($2 == where || $3 == where) {
  size = ($4 == "Succeeded" || $4 == "Failed") ? 0 : $5 + 0
  total += size - held[$1]
  held[$1] = size
  if (total > peak) peak = total
}
END { print peak + 0 }
