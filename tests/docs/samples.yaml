# The tables that the manual's fragments and queries take for granted. Those of `weather` are in config/weather.
apiVersion: weir.dev/v1alpha1
kind: Database
metadata: {name: market}
spec:
  tables:
    - name: trades
      timeColumn: time
      columns: &trades
        - {name: time, type: timestamp}
        - {name: sym, type: symbol}
        - {name: price, type: float}
        - {name: size, type: long}
    - name: quotes
      timeColumn: time
      columns: &quotes
        - {name: time, type: timestamp}
        - {name: sym, type: symbol}
        - {name: bid, type: float}
        - {name: ask, type: float}
    - name: enriched
      timeColumn: time
      columns:
        - {name: time, type: timestamp}
        - {name: sym, type: symbol}
        - {name: notional, type: float}
        - {name: trend, type: float}
    - name: numbered
      timeColumn: time
      columns:
        - {name: time, type: timestamp}
        - {name: sym, type: symbol}
        - {name: "n", type: long}
    # As the page for kdb's users names them.
    - {name: trade, timeColumn: time, columns: *trades}
    - {name: quote, timeColumn: time, columns: *quotes}
    - name: listing
      columns:
        - {name: sym, type: symbol}
        - {name: sector, type: symbol}
    # What a node is given when the page does not show its input.
    - name: anything
      timeColumn: time
      columns:
        - {name: time, type: timestamp}
        - {name: sym, type: symbol}
        - {name: price, type: float}
        - {name: size, type: long}
        - {name: speed, type: float}
        - {name: load, type: float}
        - {name: fuel, type: float}
