# For the scenarios that wait these out. They are far too short for real work.
preemptionDelay: 3s
nodeExpiry: 10s
