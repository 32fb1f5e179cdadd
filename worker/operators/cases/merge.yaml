name: a lookup takes the latest row of its key, and a null matches nothing
inputs:
  a: |
    time:second,sym:symbol,size:long
    09:00:01,A,1
    09:00:05,A,2
    09:00:06,B,4
    09:00:07,,8
    09:01:00,A,16
  b: |
    time:second,sym:symbol,bid:float
    09:00:00,B,50
    09:00:02,A,10
    09:00:05,A,11
    09:00:05,A,12
    09:00:06,,99
    09:00:08,A,13
nodes: [{name: priced, inputs: [a, b], merge: {by: [sym]}}]
output: |
  time:second,sym:symbol,size:long,time_right:second,bid:float
  09:00:01,A,1,09:00:08,13
  09:00:05,A,2,09:00:08,13
  09:00:06,B,4,09:00:00,50
  09:00:07,,8,,
  09:01:00,A,16,09:00:08,13
---
name: as of a time takes the last of equal times
nodes: [{name: priced, inputs: [a, b], merge: {kind: asOf, by: [sym], timeColumn: time, suffix: Quoted}}]
output: |
  time:second,sym:symbol,size:long,timeQuoted:second,bid:float
  09:00:01,A,1,,
  09:00:05,A,2,09:00:05,12
  09:00:06,B,4,09:00:00,50
  09:00:07,,8,,
  09:01:00,A,16,09:00:08,13
---
name: an inner join within a tolerance, on columns of other names
nodes:
  - {name: quotes, inputs: [b], renameColumns: {columns: {time: at, sym: ticker}}}
  - name: priced
    inputs: [a, quotes]
    merge: {kind: asOf, by: [sym], rightBy: [ticker], timeColumn: time, rightTimeColumn: at, tolerance: 6s, inner: true}
output: |
  time:second,sym:symbol,size:long,at:second,bid:float
  09:00:05,A,2,09:00:05,12
  09:00:06,B,4,09:00:00,50
---
name: an interval has both its ends
nodes:
  - {name: near, inputs: [a, b], merge: {kind: interval, by: [sym], timeColumn: time, tolerance: 3s}}
  - {name: only, map: {columns: [size, bid]}}
output: |
  size:long,bid:float
  1,10
  2,10
  2,11
  2,12
  2,13
  4,
  8,
  16,
---
name: an interval that looks only ahead, with no key
nodes:
  - {name: near, inputs: [a, b], merge: {kind: interval, timeColumn: time, tolerance: 0s, after: 1s, inner: true}}
  - {name: only, map: {columns: [size, bid]}}
output: |
  size:long,bid:float
  1,10
  2,11
  2,12
  2,99
  4,99
  8,13
---
name: a window after a join
nodes:
  - {name: priced, inputs: [a, b], merge: {kind: asOf, by: [sym], timeColumn: time}}
  - {name: minute, tumblingWindow: {timeColumn: time, period: 1m, aggregates: [sum(size * bid) AS value]}}
output: |
  windowStart:timespan,value:float
  09:00:00,224
  09:01:00,208
---
name: a window after a lookup, by the key
nodes:
  - {name: key, inputs: [a], keyBy: {columns: [sym]}}
  - {name: priced, inputs: [key, b], merge: {inner: true}}
  - {name: minute, tumblingWindow: {timeColumn: time, period: 1m, aggregates: [sum(size * bid) AS value]}}
anyOrder: true
output: |
  windowStart:timespan,sym:symbol,value:float
  09:00:00,A,39
  09:00:00,B,200
  09:01:00,A,208
---
name: keys of unlike types
nodes: [{name: priced, inputs: [a, b], merge: {by: [sym], rightBy: [bid]}}]
error: "node `priced`: `sym` is a symbol in the first input, and a float in the second"
---
name: a column that the second input lacks
nodes: [{name: priced, inputs: [a, b], merge: {by: [size]}}]
error: "node `priced`: the second input has no column `size`"
---
name: an interval with no tolerance
nodes: [{name: priced, inputs: [a, b], merge: {kind: interval, timeColumn: time}}]
error: needs `tolerance`
---
name: a self-join across 1970, with a row out of order
inputs:
  rows: |
    time:timestamp,n:long
    1969-12-31T23:59:59Z,1
    1970-01-01T00:00:01Z,3
    1970-01-01T00:00:00Z,2
    1970-01-01T00:00:09Z,4
nodes:
  - {name: near, inputs: [rows, rows], merge: {kind: interval, timeColumn: time, tolerance: 1s, after: 0s, lateness: 1s}}
  - {name: only, map: {columns: [n, n_right]}}
output: |
  n:long,n_right:long
  1,1
  2,1
  2,2
  3,2
  3,3
  4,4
---
name: rows against the bars of their own stream
nodes:
  - {name: bars, tumblingWindow: {timeColumn: time, period: 5s, lateness: 1s, aggregates: [sum(n) AS total]}}
  - {name: priced, inputs: [rows, bars], merge: {kind: asOf, timeColumn: time, rightTimeColumn: windowEnd, lateness: 1s}}
  - {name: only, map: {columns: [n, total]}}
output: |
  n:long,total:long
  1,
  2,1
  3,1
  4,5
---
name: a late row, and a second input with no rows
inputs:
  a: |
    time:second,n:long
    09:00:05,1
    09:00:04,2
  b: time:second,bid:float
nodes: [{name: priced, inputs: [a, b], merge: {kind: asOf, timeColumn: time}}]
output: |
  time:second,n:long,time_right:second,bid:float
  09:00:05,1,,
rejected: [is late]
---
name: a table must have a reader of its own
inputs:
  rows: |
    sym:symbol,price:float
    A,1
nodes:
  - {name: means, globalWindow: {groupBy: [sym], aggregates: [avg(price) AS mean]}}
  - {name: both, inputs: [rows, means], merge: {by: [sym]}}
error: needs a reader of its own
---
name: a table that is looked up in another is read after that one
inputs:
  a: |
    sym:symbol
    A
  b: |
    sym:symbol,sector:symbol
    A,banks
  c: |
    sector:symbol,weight:long
    banks,7
nodes:
  - {name: sectors, inputs: [a, b], merge: {by: [sym]}}
  - {name: weights, inputs: [b, c], merge: {by: [sector]}}
  - {name: first, inputs: [sectors], map: {columns: [sym, sector, 0 AS weight]}}
  - {name: both, inputs: [first, weights], union: {}}
anyOrder: true
output: |
  sym:symbol,sector:symbol,weight:long
  A,banks,0
  A,banks,7
