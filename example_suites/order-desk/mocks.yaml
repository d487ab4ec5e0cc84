# Every item has these, after its own reply to `orders show`.
- command: orders
  replies:
    - when: {regex: '^cancel \d{4}$'}
      result: Cancellation requested.
    - when: {regex: '^return \d{4}$'}
      result: Return label sent by email.
    - when: {regex: '^show '}
      stderr: No such order.
      exit_code: 1
    - stderr: "usage: orders show|cancel|return NUMBER"
      exit_code: 2
