name: aggregates of each group's last rows
inputs:
  trades: |
    sym:symbol,size:long
    A,1
    B,10
    A,2
    A,
    B,0
    A,8
    A,4
nodes:
  - name: last
    rolling:
      size: 3
      groupBy: [sym]
      aggregates: [sum(size) AS total, max(size) AS high, size - lag(size) AS step, "lag(size, 2) AS old", count(*) AS n]
output: |
  sym:symbol,size:long,total:long,high:long,step:long,old:long,n:long
  A,1,1,1,,,1
  B,10,10,10,,,1
  A,2,3,2,1,,2
  A,,3,2,,1,3
  B,0,10,10,-10,,2
  A,8,10,8,,2,3
  A,4,12,8,-4,,3
---
name: one that reads no column, and replaces one
nodes: [{name: last, rolling: {size: 2, groupBy: [sym], aggregates: [count(*) AS size]}}, {name: b, filter: {where: sym = 'B'}}]
output: |
  sym:symbol,size:long
  B,1
  B,2
---
name: a window of just a null has no sum
nodes: [{name: last, rolling: {size: 1, aggregates: [sum(size) AS size, min(size) AS low, avg(size) AS mean]}}, {name: a, filter: {where: sym = 'A'}}]
output: |
  sym:symbol,size:long,low:long,mean:float
  A,1,1,1
  A,2,2,2
  A,,,
  A,8,8,8
  A,4,4,4
---
name: a row for which an argument or the result fails is a bad record
nodes: [{name: last, rolling: {size: 2, groupBy: [sym], aggregates: [sum(40 / size) / (size - 2) AS odd]}}]
output: |
  sym:symbol,size:long,odd:long
  A,1,-40
  B,10,0
  A,,
  A,8,0
  A,4,7
rejected: [Divide by zero, Divide by zero]
---
name: a lag past its size
nodes: [{name: last, rolling: {size: 2, aggregates: ["lag(size, 2) AS old"]}}]
error: "node `last`: `lag` can go back up to 1 rows"
---
name: a window of its own
nodes: [{name: last, rolling: {size: 2, aggregates: [sum(size) OVER () AS total]}}]
error: takes no `OVER`
---
name: a wrong column
nodes: [{name: last, rolling: {size: 2, aggregates: [sum(sise) AS total]}}]
error: "node `last`: at character 5: the input has no column `sise`"
---
name: an infinity or a NaN leaves nothing behind
inputs:
  prices: |
    x:float
    1
    inf
    2
    4
    0
    NaN
    8
    2
nodes: [{name: last, rolling: {size: 2, aggregates: [sum(x) AS total, avg(8 / x) AS mean]}}]
output: |
  x:float,total:float,mean:float
  1,1,8
  inf,inf,4
  2,inf,2
  4,6,3
  0,4,inf
  NaN,NaN,NaN
  8,NaN,NaN
  2,10,2.5
---
name: other aggregates
inputs:
  prices: |
    x:float
    1
    3
    3
    9
nodes:
  - name: last
    rolling:
      size: 3
      aggregates:
        - var_samp(x) AS variance
        - median(x) AS middle
        - first_value(x) AS first
        - count(DISTINCT x) AS kinds
        - sum(x) FILTER (WHERE x < 5) AS small
output: |
  x:float,variance:float,middle:float,first:float,kinds:long,small:float
  1,,1,1,1,1
  3,2,2,1,2,4
  3,1.3333333,3,1,2,7
  9,12,3,3,2,6
---
name: text, decimals, times and lists
inputs:
  rows: |
    time:second,sym:symbol,"cost:decimal(6,2)"
    09:00:00,B,1.25
    09:00:05,A,2.5
    09:00:07,C,
nodes:
  - name: last
    rolling: {size: 2, aggregates: [lag(time) AS time, array_agg(sym) AS both, min(sym) AS sym, sum(cost) AS cost]}
output: |
  time:second,sym:symbol,cost:float,both:list(string)
  ,B,1.25,"[""B""]"
  09:00:00,A,3.75,"[""B"",""A""]"
  09:00:05,A,2.5,"[""A"",""C""]"
---
name: a sum never wraps
nodes: [{name: last, rolling: {size: 2, aggregates: [sum(9000000000000000000 + length(sym)) AS n]}}]
error: too large
---
name: no aggregate
nodes: [{name: last, rolling: {size: 2, aggregates: [cost + 1 AS more]}}]
error: "node `last`: "
