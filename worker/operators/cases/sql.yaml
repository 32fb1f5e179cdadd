name: queries each batch
inputs:
  trades: |
    sym:symbol,size:long
    A,1
    B,5
    A,2
    ---
    A,7
    B,
nodes: [{name: query, sql: {query: "SELECT sym, sum(size) AS total FROM input GROUP BY sym ORDER BY sym DESC"}}]
output: |
  sym:symbol,total:long
  B,5
  A,3
  B,
  A,7
---
name: a subquery reads the same batch
nodes: [{name: query, sql: {query: SELECT * FROM input WHERE size = (SELECT max(size) FROM input)}}]
output: |
  sym:symbol,size:long
  B,5
  A,7
---
name: a self-join, which gives nothing for one batch
nodes: [{name: query, sql: {query: "SELECT a.size AS low, b.size AS high FROM input a JOIN input b ON a.sym = b.sym AND a.size < b.size"}}]
output: |
  low:long,high:long
  1,2
---
name: a batch that a filter has emptied is not queried
nodes:
  - {name: large, filter: {where: size > 5}}
  - {name: query, sql: {query: SELECT count(*) AS n FROM input}}
output: |
  n:long
  1
---
name: a failure stops the unit
nodes: [{name: query, sql: {query: SELECT 1 / (size - 7) AS odd FROM input}}]
error: Divide by zero
---
name: a wrong column
nodes: [{name: query, sql: {query: "SELECT sym,\n  sise FROM input"}}]
error: "node `query`: at its line 2, character 3: "
---
name: a wrong type
nodes: [{name: query, sql: {query: SELECT size * sym AS odd FROM input}}]
error: "node `query`: at character 8: "
---
name: it only reads
nodes: [{name: query, sql: {query: DROP TABLE input}}]
error: "node `query`: "
---
name: queries each whole window of each group
inputs:
  trades: |
    time:second,sym:symbol,size:long
    09:00:01,A,1
    09:00:02,B,9
    09:00:03,A,5
    09:00:04,A,3
    09:01:00,A,2
nodes:
  - {name: minute, tumblingWindow: {timeColumn: time, period: 1m, groupBy: [sym]}}
  - {name: top, sql: {query: "SELECT windowStart, sym, size, rank() OVER (ORDER BY size DESC) AS place FROM input ORDER BY place LIMIT 2"}}
anyOrder: true
output: |
  windowStart:timespan,sym:symbol,size:long,place:long
  09:00:00,A,5,1
  09:00:00,A,3,2
  09:00:00,B,9,1
  09:01:00,A,2,1
---
name: the clock, and a function that makes rows
nodes:
  - {name: one, filter: {where: size = 9}}
  - {name: query, sql: {query: "SELECT unnest([size, -size]) AS n, now() > TIMESTAMP '2020-01-01' AS recent, CAST(sym AS VARCHAR) AS text FROM input"}}
output: |
  n:long,recent:boolean,text:string
  9,t,B
  -9,t,B
---
name: two columns of one name
nodes: [{name: query, sql: {query: "SELECT a.size, b.size FROM input a, input b"}}]
error: node `query` would give two columns named `size`
