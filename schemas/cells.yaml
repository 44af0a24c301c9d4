# Table columns that show the time since a moment. The API server prints them once; Drover prints them
# for each reply, from the first of these paths that has a value. "*" holds for every built-in type.
"*":
  Age:
    since: [.metadata.creationTimestamp]
event:
  Last Seen:
    since: [.series.lastObservedTime, .lastTimestamp, .firstTimestamp, .eventTime]
  First Seen:
    since: [.firstTimestamp, .eventTime]
events.k8s.io.event:
  Last Seen:
    since: [.series.lastObservedTime, .deprecatedLastTimestamp, .deprecatedFirstTimestamp, .eventTime]
  First Seen:
    since: [.deprecatedFirstTimestamp, .eventTime]
batch.cronjob:
  Last Schedule:
    since: [.status.lastScheduleTime]
batch.job:
  Duration:
    since: [.status.startTime]
    # Once this is set the printed cell stays right.
    until: .status.completionTime
