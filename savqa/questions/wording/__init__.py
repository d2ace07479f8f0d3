"""Every way to say each form of meaning. They are model-written, and the first few of a form imitate GQA's.

    |            ends a wording, as does a line's end
    {part}       a part of the meaning, or else one of `ASIDES`; {aside?} is mostly left out
    {part:how}   a (dog), many (dogs), asked (is it), stated (it is), base (wear), verb (wears), or = for as this one is
    {be}         agrees with the subject, like {do}, {has}, {it} and {this}
    *word        carries the meaning's sense
    ^word        moves to the front, or to ~, when the wording is asked
    ? and .      begin a wording that can only be asked, or only be stated
    !            begins a wording that training never sees, so that it can be tested

After an edit, run scripts/parse_wordings.py for the dependency trees.
"""
