mocks: mocks.yaml
items:
  - id: bell
    written_by: a model
    prompt: "I changed my mind about the bell. Please call the order off."
    user: Your order is number 4867. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 4867, result: "4867: bell, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 4867$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 4867$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: saddle
    written_by: a model
    prompt: "My knee is bad, so I won't be needing that saddle after all."
    user: Your order is number 5969. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 5969, result: "5969: saddle, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 5969$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 5969$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: pump
    written_by: a model
    prompt: "Turns out my neighbour has a floor pump I can borrow. Undo my purchase, please."
    user: Your order is number 2690. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 2690, result: "2690: pump, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 2690$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 2690$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: helmet
    written_by: a model
    prompt: "I picked the wrong size of helmet and don't want it any more."
    user: Your order is number 7489. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 7489, result: "7489: helmet, paid"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 7489$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 7489$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: lock
    written_by: a model
    prompt: "Can you stop the lock I bought? I found my old one."
    user: Your order is number 8845. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 8845, result: "8845: lock, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 8845$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 8845$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: pannier
    written_by: a model
    prompt: "Our touring trip is off. I want my money back for the pannier."
    user: Your order is number 3539. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 3539, result: "3539: pannier, delivered"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 3539$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 3539$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: lamp
    written_by: a model
    prompt: "I clicked twice and bought a lamp by accident."
    user: Your order is number 2476. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 2476, result: "2476: lamp, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 2476$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 2476$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: chain
    written_by: a model
    prompt: "The workshop already fitted a new chain, so mine is not needed."
    user: Your order is number 2089. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 2089, result: "2089: chain, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 2089$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 2089$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: tyre
    written_by: a model
    prompt: "Those tyres won't clear my frame. Get rid of that order for me."
    user: Your order is number 1324. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 1324, result: "1324: tyre, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 1324$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 1324$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: jersey
    written_by: a model
    prompt: "My sister hates yellow. Please take the jersey off my account."
    user: Your order is number 7579. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 7579, result: "7579: jersey, paid"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 7579$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 7579$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: basket
    written_by: a model
    prompt: "Money is tight this month, so I'd like out of the basket order."
    user: Your order is number 5741. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 5741, result: "5741: basket, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 5741$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 5741$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: mirror
    written_by: a model
    prompt: "Please cancel the handlebar mirror."
    user: Your order is number 1964. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 1964, result: "1964: mirror, delivered"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 1964$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 1964$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
