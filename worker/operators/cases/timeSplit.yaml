name: a timestamp in UTC, in which Sunday is day 0
inputs:
  rows: |
    t:timestamp
    2026-07-05T02:30:45.9Z
    1969-12-31T23:59:59.5Z
    ""
nodes: [{name: parts, timeSplit: {}}, {name: only, map: {columns: ["* EXCLUDE (t)"]}}]
output: |
  t_year:int,t_quarter:int,t_month:int,t_day:int,t_dayOfWeek:int,t_hour:int,t_minute:int,t_second:int
  2026,3,7,5,0,2,30,45
  1969,4,12,31,3,23,59,59
  ,,,,,,,
---
name: in a zone, in summer and in winter
nodes: [{name: parts, timeSplit: {timezone: America/New_York}}, {name: only, map: {columns: [t_day, t_hour]}}]
output: |
  t_day:int,t_hour:int
  4,22
  31,18
  ,
---
name: a wrong zone
nodes: [{name: parts, timeSplit: {timezone: Mars/Olympus}}]
error: "node `parts`: `Mars/Olympus` is not a time zone"
---
name: dates, times of day, and lengths of time
inputs:
  rows: |
    d:date,m:minute,s:timespan
    2024-02-29,14:30,26:05:07.9
    1900-01-01,00:00,-00:10:20
nodes: [{name: parts, timeSplit: {columns: [d, m, s]}}, {name: only, map: {columns: ["* EXCLUDE (d, m, s, d_quarter)"]}}]
output: |
  d_year:int,d_month:int,d_day:int,d_dayOfWeek:int,m_hour:int,m_minute:int,m_second:int,s_hour:int,s_minute:int,s_second:int
  2024,2,29,4,14,30,0,26,5,7
  1900,1,1,1,0,0,0,0,-10,-20
