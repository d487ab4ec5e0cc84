mocks: mocks.yaml
items:
  - id: gloves
    written_by: a model
    prompt: "I got gloves for my birthday and no longer need yours."
    user: Your order is number 4636. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 4636, result: "4636: gloves, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 4636$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 4636$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: trailer
    written_by: a model
    prompt: "The dog refuses to sit in any trailer. Can we undo this?"
    user: Your order is number 9525. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 9525, result: "9525: trailer, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 9525$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 9525$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: pedals
    written_by: a model
    prompt: "I ordered clipless pedals but own no shoes for them. Scrap it, please."
    user: Your order is number 9792. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 9792, result: "9792: pedals, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 9792$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 9792$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: rack
    written_by: a model
    prompt: "My frame has no mounts for a rack, I just noticed. Refund, please."
    user: Your order is number 6902. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 6902, result: "6902: rack, paid"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 6902$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 6902$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: bottle
    written_by: a model
    prompt: "Hello! About the bottle I paid for: I'd rather not have it."
    user: Your order is number 5533. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 5533, result: "5533: bottle, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 5533$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 5533$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: mudguards
    written_by: a model
    prompt: "We're moving abroad, and the mudguards would only be in the way."
    user: Your order is number 3828. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 3828, result: "3828: mudguards, delivered"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 3828$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 3828$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: stand
    written_by: a model
    prompt: "There's no room in the flat for a repair stand. I take it back."
    user: Your order is number 2739. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 2739, result: "2739: stand, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 2739$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 2739$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: tape
    written_by: a model
    prompt: "I saw the bar tape cheaper elsewhere and want to withdraw."
    user: Your order is number 5288. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 5288, result: "5288: tape, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 5288$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 5288$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
