"""The wordings of things and of what is said of them."""

ASIDES = {
    "picture": "picture | image | photo | scene | photograph | image | picture | shot | view | !snapshot",
    "here": """in the {picture} | in this {picture} | in the {picture} | in this {picture} | here | there | anywhere
        anywhere in the {picture} | somewhere in this {picture} | within the {picture} | in the given {picture}
        in the frame | over there | in this area | on display | in the {picture} shown | in this {picture} here
        in view | at all | on the {picture} | !in sight | !around here | !in the provided {picture}""",
    "seen": """visible | present | shown | pictured | depicted | seen | included | featured | captured | to be seen
        found | !displayed | !noticeable""",
    "see": "see | spot | find | notice | identify | observe | make out | !detect | !locate",
    "show": "show | contain | include | have | feature | depict | !capture | !display",
    "shows": "shows | contains | includes | has | features | depicts | !captures",
    "sort": "kind of | type of | piece of | item of | sort of | !variety of",
    "really": "really | actually | currently | indeed | also | still | perhaps | !truly | !definitely",
    "placed": "located | positioned | placed | situated | !found",
    "whether": "if | whether | whether or not",
    "tell": """tell me | can you tell me | could you tell me | please tell me | could you please tell me | do you know
        i wonder | i would like to know | i want to know | can you tell | let me know | would you mind telling me
        can you say | i was wondering | can you see | please say | i need to know | determine | check | any idea
        can you help me figure out | i am curious | i am not sure | i do n't know | can you check | identify
        !would you be so kind as to say | !do you happen to know | !help me understand | !i have been asking myself""",
    "opening": """please , | hey , | hi , | hello ! | so , | ok , | excuse me , | quick question : | question :
        in this {picture} , | in the {picture} , | looking at the {picture} , | based on the {picture} ,
        look at the {picture} . | according to the {picture} , | sorry , but | tell me , | in your opinion , | and
        answer the following question . | !just curious , | !judging by this {picture} , | !one more thing :""",
    "closing": """thanks ! | thank you . | please | please answer briefly . | answer in one word .
        answer the question using a single word or phrase . | give a short answer . | !thanks in advance
        !be brief .""",
    "options": "options : | choices : | choose from : | choose one : | is it | !pick one of",
}
THINGS = {
    "noun": "*{noun:=}",
    "adjective": "{condition} {things:=}",
    "qualified": """{things:=} {condition} | {things:=} that {be} {condition} | {things:=} {condition}
        {things:=} which {be} {condition} | {things:=} {seen} {condition}""",
    "relative": "{things:=} that {be} {condition} | {things:=} which {be} {condition}",
    "looking": """{things:=} that {be} {condition} | {things:=} that looks {condition}
        {things:=} which {be} {condition} | !{things:=} that seems {condition}""",
    "not object": "{things:=} that {subject} {be} not {relation} | {things:=} {subject} {be} not {relation}",
    "object": "{things:=} {subject} {be} {relation} | {things:=} that {subject} {be} {relation}",
}
REFERENCES = {
    "the": "the {things} | the {things} | the {things} | the {things} | the {things} | {this} {things} | that {things}",
    "any": "{things:a} | {things:a} | the {things} | any {things} | {things:a}",
    "a": "{things:a}",
    "other": "the other {things} | another {things}",
    "owned": "{owner} {relation} {things}",
}
PREDICATES = {"predicate": "*{predicate:=}"}
ADJECTIVES = {
    "attribute": "*{attribute}",
    "non": "non - {condition}",
    "largest": "*largest | *biggest | *larger | *bigger",
    "smallest": "*smallest | *smaller | *tiniest | !*littlest",
    "tallest": "*tallest | *taller",
    "shortest": "*shortest | *shorter",
    "leftmost": "*leftmost | *leftmost | *left",
    "rightmost": "*rightmost | *rightmost | *right",
    "highest": "*highest | *topmost | *upper | *higher | !*uppermost",
    "lowest": "*lowest | *lower | *bottom",
    "nearest": "*closest | *nearest | *closer | *nearer",
    "farthest": "*farthest | *furthest | *farther | *further",
}
CONDITIONS = {
    "made of": "made of *{attribute} | made of *{attribute} | made out of *{attribute} | made from *{attribute}",
    "named": "{things:many}",
    "not": "not {condition}",
    "other than": "anything but {condition} | other than {condition} | anything other than {condition}",
    "that are": "that are {condition} | that are {condition} | that is {condition} | which are {condition}",
    "related": "{relation} {other}",
    "with": "*with {other}",
    "without": "*without {other}",
    "left": """on the *left | on the *left side | on the *left of the {picture} | on the *left side of the {picture}
        in the *left part of the {picture} | to the *left | in the *left half | !towards the *left""",
    "right": """on the *right | on the *right side | on the *right of the {picture}
        on the *right side of the {picture} | in the *right part of the {picture} | to the *right | in the *right half
        !towards the *right""",
    "top": """in the *top of the {picture} | in the *top part | at the *top | in the *top | at the *top of the {picture}
        in the *upper part of the {picture} | in the *top half | near the *top | !in the *upper half""",
    "bottom": """in the *bottom of the {picture} | in the *bottom part | at the *bottom | in the *bottom
        at the *bottom of the {picture} | in the *lower part of the {picture} | in the *bottom half
        near the *bottom | !in the *lower half""",
    "middle": "in the *middle | in the *middle of the {picture} | in the *center of the {picture} | in the *center",
    "same": "the same *{kind} as {other} | of the same *{kind} as {other}",
    "same material": "made of the same *{kind} as {other}",
    "larger": "*larger than {other} | *bigger than {other} | !*greater in size than {other}",
    "smaller": "*smaller than {other} | !*tinier than {other}",
    "taller": "*taller than {other}",
    "shorter": "*shorter than {other}",
    "higher": "*higher than {other} | *higher up than {other}",
    "lower": "*lower than {other} | *lower down than {other}",
    "extreme": "the {extreme} | {extreme} | the {extreme} one",
    "nearest to": """{extreme} to {other} | the {extreme} to {other} | {extreme} to {other}
        !the {extreme} one to {other}""",
    "farthest from": "{extreme} from {other} | {extreme} away from {other} | the {extreme} from {other}",
    "both conditions": """{first} and {second} | both {first} and {second} | {first} and {second}
        {first} but {second} | {first} and also {second} | !{first} as well as {second}""",
    "either condition": "either {first} or {second}",
    "neither condition": "neither {first} nor {second} | not {first} and not {second} | !not {first} , nor {second}",
}
