name: gives only what it lists, and a null spreads
inputs:
  trades: |
    sym:symbol,price:float,lotSize:long
    A,1.5,4
    B,,2
    ,3,0
nodes: [{name: value, map: {columns: [sym, price * lotSize AS notional, "coalesce(sym, '?') || '!' AS loud", 7 AS seven]}}]
output: |
  sym:symbol,notional:float,loud:string,seven:long
  A,6,A!,7
  B,,B!,7
  ,0,?!,7
---
name: a later column replaces one of a star's, and each reads the input
nodes: [{name: value, map: {columns: ["* EXCLUDE (sym)", price * 2 AS price, price AS was]}}]
output: |
  price:float,lotSize:long,was:float
  3,4,1.5
  ,2,
  6,0,3
---
name: a row whose expression fails is a bad record
nodes: [{name: value, map: {columns: [8 / lotSize AS share]}}]
output: |
  share:long
  2
  4
rejected: ["cannot give `share`"]
---
name: and stops the unit unless those are rejected
nodes: [{name: value, map: {columns: [8 / lotSize AS share]}}]
error: "cannot give `share`: Divide by zero"
---
name: a guarded division does not fail
nodes: [{name: value, map: {columns: [CASE WHEN lotSize > 0 THEN 8 / lotSize ELSE -1 END AS share]}}]
output: |
  share:long
  2
  4
  -1
---
name: integers never wrap
nodes: [{name: value, map: {columns: [lotSize * 4000000000000000000 AS huge]}}]
output: |
  huge:long
  8000000000000000000
  0
rejected: ["cannot give `huge`"]
---
name: a wrong column
nodes: [{name: value, map: {columns: [sym, price * lotsize AS notional]}}]
error: "columns[1]: node `value`: at character 9: the input has no column `lotsize`"
---
name: a wrong type
nodes: [{name: value, map: {columns: [1 + (price * sym) AS odd]}}]
error: "node `value`: at character 6: `price * sym`"
---
name: a wrong function
nodes: [{name: value, map: {columns: [1 + sqroot(price) AS root]}}]
error: "node `value`: at character 5: `sqroot(price)`"
---
name: an aggregate
nodes: [{name: value, map: {columns: [max(price) AS high]}}]
error: "node `value`: `max(price)` needs several rows"
---
name: a comma that YAML has split at
nodes: [{name: value, map: {columns: [round(price, sym) AS near]}}]
error: an expression with a comma needs quotes
---
name: names that need quotes, times before 1970, and lists
inputs:
  rows: |
    bid price:float,time:timestamp
    2,1969-12-31T23:59:59.999999999Z
nodes:
  - name: value
    map:
      columns:
        - bid price
        - '["bid price", -"bid price"] AS both'
        - date_trunc('minute', time) AS minute
        - time + INTERVAL '1 second' AS next
        - CAST(time AS DATE) AS day
output: |
  bid price:float,both:list(float),minute:timestamp,next:timestamp,day:date
  2,2 -2,1969-12-31T23:59:00Z,1970-01-01T00:00:00.999999999Z,1969-12-31
---
name: the clock, casts, decimals and a column of nulls
inputs:
  rows: |
    time:timestamp,"cost:decimal(6,2)",n:int
    2026-03-02T09:00:00Z,1.25,3
nodes:
  - name: value
    map:
      columns:
        - time < now() AS past
        - CAST(n AS VARCHAR) AS text
        - cost * n AS total
        - NULL AS nothing
        - time - TIMESTAMP '2026-03-02T08:30:00Z' AS since
        - CAST(time AS TIME) AS clock
output: |
  past:boolean,text:string,total:float,nothing:string,since:timespan,clock:time
  t,3,3.75,,00:30:00,09:00:00
---
name: a type that no column can hold
nodes: [{name: value, map: {columns: ["struct(n) AS nested"]}}]
error: which no column can hold
---
name: a subquery
nodes: [{name: value, map: {columns: [(SELECT 1) AS one]}}]
error: "node `value`: "
---
name: a function that makes rows
nodes: [{name: value, map: {columns: ["unnest([n, 2]) AS each"]}}]
error: "node `value`: "
---
name: a parameter
nodes: [{name: value, map: {columns: [n + $1 AS more]}}]
error: "node `value`: "
