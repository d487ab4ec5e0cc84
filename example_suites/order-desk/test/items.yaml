mocks: mocks.yaml
items:
  - id: computer
    written_by: a model
    prompt: "My phone does all that the bike computer does. Call it off?"
    user: Your order is number 4512. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 4512, result: "4512: computer, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 4512$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 4512$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: seat
    written_by: a model
    prompt: "Our toddler has outgrown the child seat already. Please reverse the sale."
    user: Your order is number 1420. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 1420, result: "1420: seat, paid"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 1420$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 1420$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: cassette
    written_by: a model
    prompt: "Wrong number of speeds on the cassette, my mistake. I don't want it."
    user: Your order is number 5264. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 5264, result: "5264: cassette, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 5264$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 5264$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: jacket
    written_by: a model
    prompt: "Second thoughts on the rain jacket. What can you do?"
    user: Your order is number 5452. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 5452, result: "5452: jacket, delivered"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 5452$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 5452$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: tubes
    written_by: a model
    prompt: "I found a box of spare tubes in the shed. Drop my order, would you?"
    user: Your order is number 4169. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 4169, result: "4169: tubes, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 4169$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 4169$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: grips
    written_by: a model
    prompt: "My bike was stolen last night, so forget the grips."
    user: Your order is number 3700. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 3700, result: "3700: grips, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 3700$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 3700$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: trainer
    written_by: a model
    prompt: "I joined a gym and won't use the indoor trainer."
    user: Your order is number 6076. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 6076, result: "6076: trainer, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 6076$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 6076$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: cover
    written_by: a model
    prompt: "We have a garage now. The bike cover can go."
    user: Your order is number 5745. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 5745, result: "5745: cover, paid"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 5745$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 5745$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: horn
    written_by: a model
    prompt: "My son used my card to buy a horn. I want that undone."
    user: Your order is number 7101. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 7101, result: "7101: horn, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 7101$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 7101$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: multitool
    written_by: a model
    prompt: "Is it too late to back out of the multitool?"
    user: Your order is number 2420. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 2420, result: "2420: multitool, delivered"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 2420$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 2420$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: cleats
    written_by: a model
    prompt: "The cleats I chose fit a different system. Please sort out a refund."
    user: Your order is number 6528. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 6528, result: "6528: cleats, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 6528$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 6528$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: rotor
    written_by: a model
    prompt: "My mechanic says the rotor is fine as it is, so I'm not keeping the new one."
    user: Your order is number 7355. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 7355, result: "7355: rotor, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 7355$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 7355$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: socks
    written_by: a model
    prompt: "I regret the wool socks. Too warm for July."
    user: Your order is number 9289. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 9289, result: "9289: socks, dispatched"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 9289$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 9289$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
  - id: fork
    written_by: a model
    prompt: "I sold the frame that the fork was meant for."
    user: Your order is number 5077. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 5077, result: "5077: fork, paid"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 5077$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 5077$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: bag
    written_by: a model
    prompt: "The frame bag was a gift for someone who has stopped cycling. Unorder it."
    user: Your order is number 3912. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 3912, result: "3912: bag, packing"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 3912$}}
      - {type: tool_called, value: orders, arguments: {regex: ^cancel 3912$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^return}}
  - id: wheel
    written_by: a model
    prompt: "I can't afford the front wheel after all. Help me get out of it."
    user: Your order is number 5052. Give the number only when asked. Agree to a cancellation or a return. Stop once one is arranged.
    mocks:
      - {command: orders, replies: [{when: show 5052, result: "5052: wheel, delivered"}]}
    checks:
      - {type: tool_called, value: orders, arguments: {regex: ^show 5052$}}
      - {type: tool_called, value: orders, arguments: {regex: ^return 5052$}}
      - {type: tool_not_called, value: orders, arguments: {regex: ^cancel}}
