"""The wordings of whole claims and questions."""

STATEMENTS = {
    "exists": """there ^{be} {things:a} {here?} | there ^{be} any {things:many} {here?}
        there ^{be} {things:many} {here?} | ?do you see {things:a} {here?} | ?do you see any {things:many} {here?}
        there ^{be} {things:a} {here} | you ^can {see} {things:a} {here?} | ?does the {picture} {show} {things:a}
        .the {picture} {shows} {things:a} | ?does this {picture} {show} any {things:many}
        {things:a} ^{be} {seen} {here?} | {things:a} ^{be} {here} | there ^{be} {things:a} {seen} {here?}
        there ^{be} {really} {things:a} | {things:a} ^can be seen {here?} | ?{do} {things:a} appear {here}
        .{things:a} appears {here} | there ^{be} at least one {things} {here?} | there ^{be} some {things:many} {here?}
        this ^is {things:a} | this ^is a {picture} of {things:a} | ?any {things:many} {here?} | ?{things:a} {seen}
        ?{do} {things:a} exist {here?} | .{things:a} exists {here} | ?does there appear to be {things:a} {here?}
        .there seems to be {things:a} | it ^is {things:a} | the {things} ^{be} {seen} {here?}
        there ^{be} any sign of {things:a} | .i {see} {things:a}
        the {things} ^{be} not absent {here?} | the {things} ^{be} not missing {here?}
        !{things:a} ^{be} part of the {picture}
        !?have we got {things:a} {here?} | !one ^can {see} {things:a}""",
    "absent": """there ^{be} no {things} {here?} | there ^{be} no {things:many} {here?} | there ^{be} no {things} {here}
        there ^{be} not {things:a} {here?} | there ^{be} not any {things:many} {here?} | {things:a} ^{be} absent {here?}
        the {things} ^{be} missing from the {picture} | {things:a} ^{be} not {seen} {here?} | no {things} ^{be} {here}
        no {things:many} ^{be} {seen} {here?} | the {picture} ^does not {show} {things:a} | ?no {things:many} {here?}
        the {picture} ^does not {show} any {things:many} | ?does the {picture} lack {things:a}
        .the {picture} lacks {things:a} | ?does the {picture} {show} no {things:many}
        .the {picture} {shows} no {things} | the {picture} ^is without {things:a}
        the {picture} ^is free of {things:many} | you ^can not {see} {things:a} | there ^{be} no sign of {things:a}
        the {things} ^{be} not {here} | {things:many} ^{be} absent from the {picture}
        there ^{be} no {things} {seen} {here?} | {things:a} ^{do} not appear {here} | {things:a} ^{do} not exist {here?}
        the {picture} ^is missing {things:a} | there ^{be} zero {things:many} | ?do you see no {things:many}
        {things:a} ^{be} nowhere {here} | there ^is an absence of {things:many}
        the {picture} ^is empty of {things:many} | the {things} ^{be} missing | the {things} ^{be} absent
        ?does the {picture} exclude {things:many} | {things:many} ^{be} lacking {here?}
        !the {picture} ^is devoid of {things:many} | !{things:a} ^{be} nowhere to be seen
        !not a single {things} ^{be} {seen}""",
    "both exist": """there ^are both {first:many} and {second:many} {rest?}
        there ^is both {first:a} and {second:a} {rest?} | there ^is {first:a} and {second:a} {rest?}
        ?do you see {first:a} and {second:a} {rest?} | ?does the {picture} {show} both {first:a} and {second:a} {rest?}
        .the {picture} {shows} {first:a} and {second:a} {rest?} | both {first:a} and {second:a} {rest?} ^are {seen}
        {first:a} and {second:a} {rest?} ^are {here} | there ^are {first:many} and also {second:many} {rest?}
        there ^is not only {first:a} but also {second:a} {rest?}
        !you ^can {see} {first:a} as well as {second:a} {rest?}""",
    "either exists": """there ^are any {first:many} or {second:many} {rest?}
        ?do you see {first:a} or {second:a} {rest?} | there ^are either {first:many} or {second:many} {rest?}
        there ^is {first:a} or {second:a} {rest?} | there ^is either {first:a} or {second:a} {rest?}
        ?do you see either any {first:many} or {second:many} {rest?} | there ^is any {first} or {second} {rest?}
        ?does the {picture} {show} {first:a} or {second:a} {rest?}
        .the {picture} {shows} either {first:a} or {second:a} {rest?}
        either {first:a} or {second:a} {rest?} ^is {seen} | there ^is at least one of {first:a} and {second:a} {rest?}
        ?any {first:many} or {second:many} {rest?} | !you ^can {see} either {first:many} or {second:many} {rest?}""",
    "neither exists": """there ^is neither {first:a} nor {second:a} {rest?} | there ^is no {first} or {second} {rest?}
        there ^are neither {first:many} nor {second:many} {rest?} | there ^is no {first} and no {second} {rest?}
        there ^are no {first:many} or {second:many} {rest?} | neither {first:a} nor {second:a} {rest?} ^is {seen}
        ?does the {picture} {show} neither {first:a} nor {second:a} {rest?} | there ^is no {first} nor {second} {rest?}
        .the {picture} {shows} neither {first:a} nor {second:a} {rest?}
        both {first:a} and {second:a} {rest?} ^are absent
        the {picture} ^does not {show} {first:a} or {second:a} {rest?}
        neither the {first} nor the {second} {rest?} ^is {here}
        ?does the {picture} lack both {first:many} and {second:many} {rest?}
        !you ^can {see} neither {first:many} nor {second:many} {rest?}
        !the {picture} ^is without {first:a} or {second:a} {rest?}""",
    "first alone": """there ^is {first:a} but no {second} {here?} | there ^is {first:a} and no {second} {here?}
        there ^is no {second} but {first:a} {here?} | there ^are {first:many} but not {second:many} {here?}
        ?does the {picture} {show} {first:a} but not {second:a} | .the {picture} {shows} {first:a} but no {second}
        there ^is no {second} and {first:a} {here?} | ?do you see {first:a} and not {second:a} {here?}
        {first:a} but not {second:a} ^is {seen} | !you ^can {see} {first:many} yet no {second:many}""",
    "first or none": """there ^is {first:a} or no {second} {here?} | there ^is either no {second} or {first:a} {here?}
        ?does the {picture} {show} {first:a} or no {second} | there ^is no {second} or else {first:a}""",
    "not both": """there ^is no {first} or no {second} {here?} | there ^are not both {first:a} and {second:a} {here?}
        either {first:a} or {second:a} ^is missing {here?}
        the {picture} ^does not {show} both {first:a} and {second:a}""",
    "holds": """{subject} ^{be} {condition} | {subject} ^{be} {condition} | {subject} ^{be} {condition} {here?}
        {subject} ^{be} {condition} {here} | {subject} ^{be} {really} {condition}
        ?{do} {subject} appear to be {condition} | ?{do} {subject} seem to be {condition}
        {subject} {here} ^{be} {condition} | .{subject} appears to be {condition} | {subject} ^{be} {seen} {condition}
        !{subject} ^would happen to be {condition}""",
    "described": """{subject} ^{be} {condition} | ?{do} {subject} look {condition} | ?{do} {subject} appear {condition}
        .{subject} looks {condition} | ?{do} {subject} seem {condition} | !you ^would call {subject} {condition}""",
    "of a kind": """the {kind} of {subject} ^is {condition} | {subject} ^{be} {condition} in {kind}
        ?{do} {subject} have {condition} {kind} | {subject} 's {kind} ^is {condition}
        .{subject} {has} a {condition} {kind}""",
    "does": "?{do} {subject} {relation:base} {other} | .{subject} {relation:verb} {other}",
    "does not": "{subject} ^{do} not {relation:base} {other}",
    "has": "?{do} {subject} *have {other} | .{subject} *{has} {other} | ?{do} {subject} *have {other} {here?}",
    "has not": "{subject} ^{do} not *have {other} | {subject} ^{be} *without {other}",
    "both hold": """both {first} and {second} ^are {condition} | {first} and {second} ^are both {condition}
        {first} and {second} ^are {condition} | !{first} as well as {second} ^is {condition}""",
    "either holds": "either {first} or {second} ^is {condition} | at least one of {first} and {second} ^is {condition}",
    "neither holds": "neither {first} nor {second} ^is {condition}",
    "all": """all the {things:many} ^are {condition} | all {things:many} ^are {condition}
        every {things} ^{be} {condition} | all of the {things:many} {here?} ^are {condition}
        the {things:many} ^are all {condition} | each {things} ^{be} {condition}
        all these {things:many} ^are {condition} | there ^are only {things:many} that are {condition}
        ?all {things:many} {condition} | ?do all the {things:many} look {condition}
        each of the {things:many} ^is {condition} | the {things:many} ^are {condition}
        !every single {things} ^{be} {condition} | !every one of the {things:many} ^is {condition}""",
    "the two": """both {things:many} ^are {condition} | both of the {things:many} ^are {condition}
        the two {things:many} ^are {condition}""",
    "not all": """not all {things:many} ^are {condition} | not every {things} ^{be} {condition}
        the {things:many} ^are not all {condition} | !not all of the {things:many} ^are {condition}""",
    "most": """most {things:many} ^are {condition} | most of the {things:many} ^are {condition}
        the {things:many} ^are mostly {condition}""",
    "some": """any of the {things:many} ^are {condition} | any {things} ^{be} {condition}
        some {things:many} ^are {condition} | at least one {things} ^{be} {condition}
        one of the {things:many} ^is {condition} | {things:a} ^{be} {condition} {here?}
        some of the {things:many} ^are {condition} | any {things:many} {here?} ^are {condition}
        either {things} ^{be} {condition} | !at least one of the {things:many} ^is {condition}""",
    "none": """none of the {things:many} ^are {condition} | no {things} ^{be} {condition}
        neither {things} ^{be} {condition} | no {things:many} {here?} ^are {condition}
        neither of the {things:many} ^is {condition} | !not one of the {things:many} ^is {condition}""",
    "something": """*anything ^is {condition} | there ^is *anything {condition}
        there ^is *something {condition} {here?} | *something ^is {condition} | you ^can {see} *anything {condition}""",
    "nothing": """there ^is *nothing {condition} {here?} | *nothing ^is {condition}
        there ^is not *anything {condition}""",
    "someone": """*anyone ^is {condition} | there ^is *someone {condition} | *somebody ^is {condition}
        there ^is *anybody {condition}""",
    "nobody": """*nobody ^is {condition} | there ^is *nobody {condition} | no *one ^is {condition}
        there ^is no *one {condition}""",
    "only one": """{subject} ^{be} the only {things} {here?} | {subject} ^{be} the only {things}
        {subject} ^{be} the lone {things} | the only {things} ^is {subject} | !{subject} ^{be} the sole {things}""",
    "only": """only {things:many} ^are {condition} | only the {things} ^{be} {condition}
        just the {things} ^{be} {condition} | nothing but {things:many} ^is {condition}
        !the {things} alone ^{be} {condition}""",
    "exactly": """there ^{be} *{number} {things:=} {here?} | there ^{be} exactly *{number} {things:=} {here?}
        there ^{be} only *{number} {things:=} {here?} | ?do you see *{number} {things:=}
        there ^{be} just *{number} {things:=} | ?does the {picture} {show} *{number} {things:=}
        *{number} {things:=} ^{be} {seen} {here?} | the number of {things:many} ^is *{number}
        .the {picture} {shows} *{number} {things:=} | !there ^{be} precisely *{number} {things:=}""",
    "more than": """there ^{be} more than *{number} {things:=} {here?} | more than *{number} {things:=} ^{be} {seen}
        the number of {things:many} ^is greater than *{number} | you ^can {see} more than *{number} {things:=}
        there ^{be} over *{number} {things:=} | !?does the {picture} {show} more than *{number} {things:=}""",
    "fewer than": """there ^{be} fewer than *{number} {things:=} {here?}
        there ^{be} less than *{number} {things:=} {here?} | the number of {things:many} ^is less than *{number}
        !fewer than *{number} {things:=} ^{be} {seen}""",
    "at least": """there ^{be} at least *{number} {things:=} {here?}
        there ^are *{number} or more {things:many} {here?} | at least *{number} {things:=} ^{be} {seen}
        !you ^can {see} at least *{number} {things:=}""",
    "at most": """there ^{be} at most *{number} {things:=} {here?}
        there ^{be} no more than *{number} {things:=} {here?} | there ^are *{number} or fewer {things:many}
        !at most *{number} {things:=} ^{be} {seen}""",
    "several": """there ^are multiple {things:many} {here?} | there ^are several {things:many} {here?}
        !you ^can {see} multiple {things:many}""",
    "single": "there ^is a single {things} {here?} | there ^is just a single {things}",
    "more": """there ^are *more {first:many} than {second:many} {here?}
        you ^can {see} *more {first:many} than {second:many}
        the number of {first:many} ^is *greater than the number of {second:many}
        ?*more {first:many} than {second:many} | ?does the {picture} {show} *more {first:many} than {second:many}
        ?do the {first:many} *outnumber the {second:many} | there ^are *more {first:many} than there are {second:many}
        !*more {first:many} than {second:many} ^are {seen}""",
    "fewer": """there ^are *fewer {first:many} than {second:many} {here?}
        there ^are *less {first:many} than {second:many}
        the number of {first:many} ^is *smaller than the number of {second:many}
        ?does the {picture} {show} *fewer {first:many} than {second:many}
        !you ^can {see} *fewer {first:many} than {second:many}""",
    "as many": """there ^are as *many {first:many} as {second:many} {here?}
        there ^are the *same number of {first:many} and {second:many}
        the number of {first:many} ^is *equal to the number of {second:many}
        there ^is an *equal number of {first:many} and {second:many}
        there ^are the *same number of {first:many} as {second:many}
        !the numbers of {first:many} and {second:many} ^are the *same""",
    "alike": """{subject} and {other} ^are the same *{kind} | ?{do} {subject} have the same *{kind} as {other}
        ?do {subject} and {other} have the same *{kind} | {subject} ^{be} the same *{kind} as {other}
        the *{kind} of {subject} ^is the same as {other} | both {subject} and {other} ^are of the same *{kind}
        .{subject} and {other} have the same *{kind}
        {subject} ^{be} identical in *{kind} to {other} | ?{do} {subject} match {other} in *{kind}
        ?do {subject} and {other} share a *{kind} | !?does the *{kind} of {subject} match that of {other}""",
    "alike material": """{subject} and {other} ^are made of the same *{kind}
        {subject} ^{be} made of the same *{kind} as {other}
        both {subject} and {other} ^are made of the same *{kind}""",
    "unlike": """?{do} {subject} have a different *{kind} than {other}
        the *{kind} of {subject} ^is different than {other} | {subject} ^{be} different in *{kind} than {other}
        ?do {subject} and {other} have different *{kind} | {subject} ^{be} not the same *{kind} as {other}
        ?{do} {subject} differ from {other} in *{kind}
        {subject} ^{be} a different *{kind} from {other} | !?do {subject} and {other} differ in *{kind}""",
    "one type": """all the {things:many} ^are of the same type | these {things:many} ^are of the same species
        the {things:many} ^are the same type | these {things:many} ^are all the same species
        both the {things:many} ^are the same kind | the two {things:many} ^are of the same type""",
    "many types": """the {things:many} ^are of different types | ?do the {things:many} have different species
        these {things:many} ^are of different species | ?do these {things:many} have different types
        there ^are different kinds of {things:many}""",
    "one gender": """all the {things:many} ^are of the same gender | these {things:many} ^are the same gender
        these {things:many} ^are all the same gender | both the {things:many} ^are of the same gender""",
    "many genders": "the {things:many} ^are of different genders | ?do these {things:many} have different genders",
    "setting": """it ^is {setting} | it ^is an {setting} scene | this ^is {setting}
        this {picture} ^was taken {setting}""",
    "weather": "it ^is {condition} | the weather ^is {condition} | it ^is {condition} today | it ^is a {condition} day",
    "and": """{first:=} and {second:stated} | {first:=} , and {second:=} | {first:=} while {second:stated}
        {first:=} , but {second:stated} | .both {first:stated} and {second:stated}
        !{first:=} and also {second:stated}""",
    "or": "{first:=} or {second:=} | {first:=} , or {second:=} | .either {first:stated} or {second:stated}",
    "false": """it ^is false that {statement:stated} | it ^is not true that {statement:stated}
        it ^is not the case that {statement:stated} | it ^is wrong to say that {statement:stated}
        it ^is incorrect that {statement:stated} | !it ^is untrue that {statement:stated}""",
}
CHOICES = {
    "choose": """{subject} ^{be} {first} or {second} | {subject} ^{be} {first} or {second} {here?}
        ?{subject} : {first} or {second} | ?{be} {subject} {first} , or {be} {it} {second}""",
    "choose attribute": """{subject} ^{be} {first} or {second} | ?{do} {subject} look {first} or {second}
        ?how {be} {subject} , {first} or {second} | ?{do} {subject} appear to be {first} or {second}
        ?how {do} {subject} look , {first} or {second} | ?which describes {subject} , {first} or {second}
        ?{subject} , {first} or {second} | ?which attribute {do} {subject} have : {first} or {second}
        !?which word fits {subject} better , {first} or {second}""",
    "choose name": """this ^is {first:a} or {second:a} | ?what is this , {first:a} or {second:a}
        that ^is {first:a} or {second:a} | ?which is {here} , {first:a} or {second:a}
        ?which of these is {seen} : {first} or {second} | ?what do you {see} , {first:a} or {second:a}
        ?which one can you {see} {here?} , the {first} or the {second}
        ?which object is {seen} {here?} , {first:a} or {second:a}
        !?which does the {picture} {show} : {first:a} or {second:a}""",
    "choose in a category": """?what {sort?} {category} is this , {first:a} or {second:a}
        ?which {sort?} {category} is that , {first:a} or {second:a}""",
    "choose absent": """?which is not {here} , {first:a} or {second:a}
        ?which of these is missing : {first} or {second} | ?which one is not {seen} , the {first} or the {second}
        !?what is absent , {first:a} or {second:a}""",
    "choose side": """{subject} ^{be} to the {first} or to the {second} of {other}
        {subject} ^{be} {first} or {second} of {other} | {subject} ^{be} to the {first} or {second} of {other}
        {subject} ^{be} on the {first} or on the {second} side of {other}""",
    "choose relation": """{subject} ^{be} {first} or {second} {other}
        {subject} ^{be} {placed} {first} or {second} {other}
        ?where {be} {subject} relative to {other} , {first} or {second}
        ?what is the relation between {subject} and {other} : {first} or {second}""",
    "choose target": """{subject} ^{be} {relation} {first} or {second}
        {subject} ^{be} {relation} {first} or {again} {second}
        ?what {be} {subject} {relation} , {first} or {second}""",
    "choose one": """?which {things} {be} {condition} , the {first} one or the {second} one
        ?is the {first} or the {second} {things} {condition}""",
    "choose part": """?in which part of the {picture} {be} {subject} , the {first} or the {second}
        ?where in the {picture} {be} {subject} , in the {first} or in the {second}
        ?on which side {be} {subject} , the {first} or the {second} | {subject} ^{be} on the {first} or on the {second}
        {subject} ^{be} on the {first} side or on the {second} of the {picture}
        {subject} ^{be} in the {first} or in the {second} part of the {picture}
        {subject} ^{be} at the {first} or the {second}""",
    "choose subject": """?which is {condition} , {first} or {second} | ?which one is {condition} , {first} or {second}
        ?what is {condition} , {first} or {second} | ?who is {condition} , {first} or {second}
        ?between {first} and {second} , which is {condition} | ?is it {first} or {second} that is {condition}
        ?out of {first} and {second} , which is {condition} | ?comparing {first} and {second} , what is {condition}
        ?is {first} or {second} {condition} | !?of {first} and {second} , which one is {condition}""",
    "choose member": """?which {sort} {category} is {condition} , {first} or {second}
        ?what {sort?} {category} is {condition} , {first} or {second}""",
    "choose commoner": """there ^are more {first:many} or {second:many} {here?}
        there ^are more {first:many} or more {second:many} | ?which are there more of , {first:many} or {second:many}
        !?what do you {see} more of , {first:many} or {second:many}""",
    "choose setting": """it ^is {first} or {second} | it ^is an {first} or {second} {picture}
        this ^is {first} or {second}""",
}
QUESTIONS = {
    "what": """*what is {condition} | *what 's {condition} | ?*what do you think is {condition}
        *what is {condition} {here?} | which *object is {condition} | what *thing is {condition}
        what ~ the *object {condition} ^is | *what is {seen} {condition} | *what ~ you ^can {see} {condition}
        what *item is {condition} | ?name the *thing that is {condition} | !?name *something that is {condition}""",
    "who": """*who is {condition} | *who {here} is {condition} | ?*who do you think is {condition}
        which *person is {condition} | *who is {seen} {condition} | !*who ~ the one that is {condition} ^is""",
    "who does": "*who {relation:verb} {other}",
    "which": """what {things} {be} {condition} | what {sort} {things} {be} {condition}
        which {sort} {things} {be} {condition} | what ~ the {things} that {be} {condition} ^{be}
        ?what {be} the {things} {condition} called | which {things} {be} {condition}
        what ~ the {sort} {things} {condition} ^{be} | what ~ the name of the {sort?} {things} that {be} {condition} ^is
        ?what {sort?} {things} do you think {be} {condition} | ?how {be} the {sort?} {things} {condition} called
        which of the {things:many} is {condition} | what {things:many} are {condition}
        ?name the {things} that {be} {condition} | which {things} {here} {be} {condition} | ?{things} {condition}
        what {things} item is {condition} | !?of all the {things:many} , which one is {condition}
        ?find the {things} {condition} | ?point out the {things} that {be} {condition} | ?give the {things} {condition}
        ?specify the {things} {condition} | ?among the {things:many} , which is {condition}
        !?identify the {things} {condition}""",
    "name": """what {things} ~ it ^is | what {sort} {things} ~ this ^is | which {sort?} {things} ~ it ^is
        what {things} {be} {seen} {here?} | ?what {be} the {things} {here?} called | what ~ the {things} ^{be}
        ?how {be} this {sort?} {things} called | what {sort?} {things} ~ you ^can {see} | which {things} {be} {here}
        ?name the {things} {here?} | what ~ the name of the {things} ^is | ?which {things}
        !?what {things} have we got here""",
    "nearest name": "what ~ the {extreme} {things} to {other} ^is | which ~ the {extreme} {things} to {other} ^is",
    "target": """*what ~ {subject} ^{be} {relation} | *what ~ {subject} ^{be} {relation} {here?}
        ?{subject} {be} {relation} *what | ?*what do you think {be} {subject} {relation}
        ?*what 's {subject} {relation} | which *object ~ {subject} ^{be} {relation}
        !?name the *thing that {subject} {be} {relation}""",
    "target of a verb": """?*what {do} {subject} {relation:base} | .*what {subject} {relation:verb}
        ?{subject} {relation:verb} *what""",
    "target of a category": """what {sort} {things} ~ {subject} ^{be} {relation}
        which {sort?} {things} ~ {subject} ^{be} {relation} | what ~ the {things} that {subject} {be} {relation} ^is
        what {things} ~ {subject} ^{be} {relation} | ?how is the {things} that {subject} {be} {relation} called
        ?{subject} {be} {relation} what {things}""",
    "where": """*where ~ {subject} ^{be} | *where ~ {subject} ^{be} {placed} | *where ~ {subject} ^{be} {here?}
        ?{subject} {be} *where | ?*where 's {subject} | *where ~ i ^can find {subject} | ?*where do you see {subject}
        ?*where {subject} | !*where exactly ~ {subject} ^{be}""",
    "kind": """what {kind} ~ {subject} ^{be} | what ~ the {kind} of {subject} ^is | ?which {kind} {do} {subject} have
        ?what {kind} do you think {subject} {be} | ?{subject} {be} of what {kind} | which {kind} ~ {subject} ^{be}
        what {kind} ~ {subject} ^{be} {here} | what ~ {subject} 's {kind} ^is | ?{kind} of {subject} | ?{subject} {kind}
        ?of what {kind} {be} {subject} | ?{subject} {has} what {kind} | .the {kind} of {subject}
        ?what 's the {kind} of {subject} | ?name the {kind} of {subject} | ?describe the {kind} of {subject}
        what {kind} ~ {subject} ^would be | !?what would you say is the {kind} of {subject}
        !?state the {kind} of {subject}""",
    "how": """how {kind} ~ {subject} ^{be} | how {kind} ~ {subject} ^{be} {here?}
        ?how {kind} do you think {subject} {be} | !?how {kind} {do} {subject} look""",
    "material": """what ~ {subject} ^{be} made of | what material ~ {subject} ^{be} made of
        what ~ {subject} ^{be} made from | what material was used to make {subject} | which material makes up {subject}
        !what ~ {subject} ^{be} made out of""",
    "activity": """what ~ {subject} ^{be} doing | what ~ {subject} ^{be} doing {here?} | ?what 's {subject} doing
        what action ~ {subject} ^{be} performing | ?{subject} {be} doing what | what ~ {subject} ^{be} up to
        !what activity ~ {subject} ^{be} engaged in""",
    "the weather": """how ~ the weather ^is | ?how 's the weather {here?} | what ~ the weather ^is like
        how ~ the weather ^is today""",
    "listed": """?{question:asked} , {first} or {second} | ?{question:asked} : {first} or {second}
        ?{question:asked} ? {options} {first} , {second}""",
    "listed three": """?{question:asked} , {first} , {second} or {third}
        ?{question:asked} : {first} , {second} , or {third}
        ?{question:asked} ? {options} {first} , {second} , {third}""",
    "side": """on which side ~ {subject} ^{be} | on which side of the {picture} ~ {subject} ^{be}
        which side ~ {subject} ^{be} on | which side of the {picture} ~ {subject} ^{be} on
        which part of the {picture} ~ {subject} ^{be} in | !what side ~ {subject} ^{be} {placed} on""",
    "side of": """on which side of {other} ~ {subject} ^{be} | which side of {other} ~ {subject} ^{be} on
        where ~ {subject} ^{be} relative to {other} | !where ~ {subject} ^{be} in relation to {other}""",
    "common": """?what do {subject} and {other} have in *common | ?what do both {subject} and {other} have in *common
        what is *common to {subject} and {other} | .what {subject} and {other} have in *common""",
    "how many": """how many {things:many} ~ there ^are {here?} | how many {things:many} are {here}
        ?how many {things:many} | how many {things:many} ~ you ^can {see} {here?}
        how many {things:many} are {seen} {here?} | ?how many {things:many} {here}
        what ~ the number of {things:many} {here?} ^is | ?count the {things:many} {here?} | ?number of {things:many}
        ?how many {things:many} does the {picture} {show} | ?how many {things:many} do you {see}
        .the number of {things:many} | what ~ the total number of {things:many} ^is
        how many {things:many} ~ there ^are in total | ?{things:many} count | !how many {things:many} appear {here}
        !?give me the count of {things:many}""",
    "how many are": """how many {things:many} are {condition} | how many of the {things:many} are {condition}
        how many {things:many} {here} are {condition} | how many {things:many} ~ there ^are {condition}
        how many {things:many} are {seen} {condition} | !what number of {things:many} are {condition}""",
    "how many targets": "how many {things:many} ~ {subject} ^{be} {relation}",
    "how many owned": "?how many {things:many} {do} {subject} {relation}",
    "how many together": """how many {first:many} and {second:many} ~ there ^are {here?}
        how many {first:many} or {second:many} are {here}
        what ~ the total number of {first:many} and {second:many} ^is""",
    "how many kinds": """how many kinds of {things:many} ~ there ^are {here?}
        how many different {things:many} are {seen} | how many different types of {things:many} are {here}
        !how many sorts of {things} ~ you ^can {see}""",
}
FRAMES = {  # what turns each into a whole request
    "direct": "{question:asked} ?",
    "framed": """{opening} {question:asked} ? | {question:asked} ? {closing} | {question:asked} , please ?
        {opening} {question:asked} ? {closing}""",
    "indirect": "{tell} {question:stated} ? | {tell} {question:stated} . | {opening} {tell} {question:stated} ?",
    "indirect choice": """{tell} {whether} {question:stated} ? | {tell} {whether} {question:stated} .
        do you think {question:stated} ? | would you say {question:stated} ?""",
    "indirect yes or no": """is it true that {question:stated} ? | is it true that {question:stated} ?
        {question:stated} . | {tell} {whether} {question:stated} ? | {tell} {whether} {question:stated} .
        do you think {question:stated} ? | would you say that {question:stated} ?
        does it look like {question:stated} ? | {question:stated} , right ? | is it correct that {question:stated} ?
        is it the case that {question:stated} ? | {question:stated} ? | does it seem that {question:stated} ?
        can you confirm that {question:stated} ? | {question:stated} . is that true ?
        true or false : {question:stated} . | {question:stated} . yes or no ? | {question:asked} ? answer yes or no .
        {question:asked} or not ? | yes or no : {question:asked} ? | is it accurate to say that {question:stated} ?
        is the following statement true ? {question:stated} . | {question:stated} , is n't it ?
        {question:stated} , correct ? | does the {picture} show that {question:stated} ?
        {opening} is it true that {question:stated} ? | do you agree that {question:stated} ?
        {question:asked} ? please answer with yes or no . | is it right to say {question:stated} ?
        does it appear as if {question:stated} ? | {question:asked} , yes or no ? | !am i right that {question:stated} ?
        !would it be fair to say that {question:stated} ? | !can it be said that {question:stated} ?
        !i believe {question:stated} . is that so ?""",
}
