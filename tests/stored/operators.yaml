# A branch for each kind of state, under the reader whose rows it takes. `write.py` gives each a writer of its own.
trades:
  tumbling:
    - tumblingWindow:
        timeColumn: time
        period: 1m
        lateness: 5s
        groupBy: [sym]
        aggregates:
          - first_value(price ORDER BY time) AS open
          - last_value(price ORDER BY time) AS close
          - min(price) AS low
          - max(price) AS high
          - sum(size) AS size
          - avg(price) AS mean
          - median(price) AS middle
          - stddev(price) AS spread
          - count(*) AS trades
          - count(DISTINCT size) AS sizes
          - array_agg(id ORDER BY id) AS ids
  whole-rows: [tumblingWindow: {timeColumn: time, period: 1m}]
  sliding: [slidingWindow: {timeColumn: time, period: 30s, duration: 90s, aggregates: [sum(size) AS size]}]
  session: [sessionWindow: {timeColumn: time, gap: 10s, groupBy: [sym], aggregates: [sum(size) AS size]}]
  count: [countWindow: {size: 7, frequency: 3, groupBy: [sym], aggregates: [sum(size) AS size]}]
  global: [globalWindow: {countTrigger: 1000, groupBy: [sym], aggregates: [sum(size) AS size]}]
  # Its windows go by the clock, so only their total is the same on any day.
  timer:
    - timerWindow: {period: 1d, aggregates: [sum(size) AS size]}
    - globalWindow: {countTrigger: 1000, aggregates: [sum(size) AS size]}
    - map: {columns: [size]}
  accumulate: [accumulate: {groupBy: [sym], aggregates: [sum(size) AS size]}]
  describe: [describe: {columns: [price], stats: [average, skew, mode, quartiles, frequency, numDistinct]}]
  rolling: [rolling: {size: 4, groupBy: [sym], aggregates: [sum(size) AS total]}]
  distinct: [deduplicate: {by: [sym, price, gappy]}]
  recent: [deduplicate: {by: [sym], timeColumn: time, within: 30s}]
  fill: [fill: {mode: down, columns: [gappy], groupBy: [sym]}]
  median: [replaceNull: {columns: [gappy]}]
  finite: [replaceInfinity: {columns: [wild]}]
  sma: [sma: {column: price, size: 5, groupBy: [sym], as: mean}]
  ema: [ema: {column: price, alpha: 0.25, groupBy: [sym], as: mean}]
  twa: [twa: {column: price, timeColumn: time, size: 5, as: mean}]
  standard: [standardize: {columns: [price]}]
  buffered: [standardize: {columns: [price], bufferSize: 50}]
  min-max: [minMaxScale: {columns: [price]}]
  one-hot: [oneHot: {column: sym, size: 3}]
  labels: [labelEncode: {columns: [sym]}]
  constant: [dropConstant: {columns: [half]}]
  linear: [linearRegression: {features: [size, id], target: price}]
  logistic: [logisticRegression: {features: [price], target: size % 2}]
  clusters: [sequentialKMeans: {features: [price, size], k: 3}]
  error: [score: {target: price, prediction: size, metric: r2}]
  accuracy: [score: {target: size > 5, prediction: price > 12, metric: f1}]
  python:
    - apply:
        returns: [{name: id, type: long}, {name: calls, type: long}]
        python: |
          calls = [0]

          def number(rows, state):
              calls[0] += 1
              state.setdefault("ids", set()).update(rows["id"].to_pylist())
              return {"id": [sum(state["ids"])], "calls": calls}

          @weir.on_checkpoint
          def save():
              return calls[0]

          @weir.on_recover
          def load(saved):
              calls[0] = saved
joined:
  as-of: [{inputs: [joined-1, quotes-1], merge: {kind: asOf, by: [sym], timeColumn: time, idleAfter: 1h}}]
  interval:
    - {inputs: [joined-1, quotes-1], merge: {kind: interval, by: [sym], timeColumn: time, tolerance: 20s, idleAfter: 1h}}
looked-up:
  lookup: [{inputs: [looked-up-1, reference-1], merge: {by: [sym]}}]
