"""Seeded random templates. Most expressions are well typed, so that most templates render."""

import re

VARIABLES = {
    "s": " Ünï <b>çödé</b> & 'straße'\n\n\t日本語🙂 a,b,,c\x7f\u2003",
    "n": 3,
    "words": ["b", "A", "a", "C c", ""],
    "numbers": [3, -1, 2.5, 3, 0],
    "d": {"b": 1, "A": [None, True, 1e-7], "items": {"é": 'x"\\\n'}},
    "people": [
        {"name": "Bo", "age": 7},
        {"name": "al", "age": 7, "pet": {"kind": "cat"}},
        {"name": "Cy", "age": 2},
    ],
}


def choices(text):
    return [line.strip() for line in re.split(r" ; |\n", text.strip())]


# @ and a capital is a rule: String, Int, Number, Bool, List, Mapping, Anything, Test, blocK or teXt.
# A tag in angle brackets gets a random control of white space.
LEAVES = {
    "S": choices(r"""
        s ; x ; '' ; ' ' ; 'a' ; ',' ; "b'" ; 'Hello wor-ld' ; '\n' ; 'a\tb\x41\u00e9\101\q' ; "}}"
        '%}' 'x' ; '12'
        ' -3.5 ' ; '007' ; messages[-1].content ; messages[0]['role'] ; bos_token ; ns.text ; people.1.name
    """),
    "I": choices("0 ; 1 ; 2 ; -1 ; -2 ; n ; 7 ; 1_0 ; 0x1f ; ns.count ; i"),
    "N": choices("0.5 ; -2.25 ; 1e3 ; 1.5e-5 ; 0.1 ; 1e16 ; 123456.789 ; n ; true"),
    "B": choices("true ; False ; add_generation_prompt"),
    "L": choices("words ; [] ; ['a', 'b',] ; [s]"),
    "M": choices("d ; {} ; messages[0] ; people[1]"),
    "A": choices("none ; missing ; d.nothing ; tools ; numbers ; people ; () ; (1,) ; words[9]"),
    "T": choices("""
        defined ; undefined ; none ; string ; boolean ; integer ; float ; number ; mapping ; iterable
        sequence
        callable ; true ; false ; sameas none ; sameas(false) ; eq 1 ; ne('a') ; in [1, 'a']
    """),
    "X": ["", "text", " ", "\n", "  \n  ", "\t", "a\n", "\n b ", "\r\n", "} %", "\n\n", "é\u2003"],
}
LEAVES["K"] = ["@X", "@X<{ @A }>@X", "@X<{ @S }>@X", "@X<# note #>@X", "<% set x = @S %>", "<% set i = @I %>"]
RULES = {
    "S": choices("""
        @S + @S ; @A ~ @A ; @S * @I ; (@S)[@I:] ; (@S)[:@I] ; (@S)[@I:@I:@I] ; (@S)[::-1] ; (@S if @A else @S)
        (@S).strip() ; (@S).lstrip(@S) ; (@S).rstrip(@S) ; (@S).upper() ; (@S).lower() ; (@S).title()
        (@S).capitalize() ; (@S).replace(@S, @S) ; (@S).replace(@S, @S, @I) ; (@S).join(@L)
        (@S).removeprefix(@S)
        (@S).removesuffix(@S) ; '{}{{-}}{k}'.format(@A, k=@A) ; '{1}{0}'.format(@S, @N)
        ('%s%%%d' % (@A, @I))
        '<%s>' | format(@A) ; (@A) | string ; (@A) | trim ; (@S) | trim(@S) ; (@S) | title ; (@A) | upper
        (@S) | capitalize ; (@S) | replace(@S, @S) ; (@S) | indent ; (@S) | indent(@I, first=@B, blank=@B)
        (@S) | reverse ; (@A) | tojson ; (@A) | tojson(indent=@I) ; (@M) | tojson(true, sort_keys=true)
        (@A) | tojson(separators=(',', ':')) ; (@L) | join ; (@L) | join(@S)
        people | join('/', attribute='name')
        ((@S) | e ~ '') ; ((@S + (@S) | safe + @S) ~ '') ; missing | default(@S) ; (@S) | d(@S, true)
        wrap(@A) ; wrap(@S, right=@S) ; wrap(*[@S, @S]) ; wrap(**{'inner': @I}) ; stars(@I)
    """),
    "I": choices("""
        @I + @I ; @I - @I ; @I * @I ; @I // @I ; @I % @I ; (@I) ** 2 ; -(@I) ; (@S) | length ; (@L) | count
        (@M) | length ; (@S).find(@S) ; (@S).find(@S, @I) ; (@S).rfind(@S) ; (@S).count(@S) ; (@L).count(@S)
        words.index('a') ; (@S) | int ; (@N) | int ; (@S) | int(@I) ; (@I) | abs ; range(@I, @I, @I) | sum
        people | sum(attribute='age') ; range(@I) | length
    """),
    "N": choices(
        "@N + @N ; @N * @I ; @N - @I ; @I / @I ; @N // @I ; @I % @N ; 2 ** (@I) ; (@S) | float ; (@N) | abs"
    ),
    "B": choices("""
        @A == @A ; @A != @A ; @I < @N ; @I <= @I < @I ; @S >= @S ; @L > @L ; @S in @S ; @A in @L
        @S not in @M
        (not @A) ; (@B and @B or @B) ; ((@A) is @T) ; ((@A) is not @T) ; ((@I) is odd)
        ((@I) is divisibleby 3)
        (@S).startswith(@S) ; (@S).endswith((@S, @S)) ; (not (@L) | select)
    """),
    "L": choices("""
        [@S, @S] ; @L + @L ; (@L)[@I:] ; (@L)[::@I] ; (@L) * 2 ; (@S).split() ; (@S).split(@S)
        (@S).split(',', @I)
        (@S).split(none, @I) ; (@S).rsplit(@S, 1) ; (@S).rsplit(maxsplit=1) ; (@S).splitlines() ; (@S) | list
        (@S).splitlines(true) ; (@M) | list ; (@M).keys() | list ; (@L) | sort ; (@L) | sort(@B, @B)
        (@L) | reverse | list ; (@L) | unique | list ; (@L) | map('upper') | list ; (@L) | select | list
        (@L) | map('replace', @S, @S) | list ; (@L) | reject('equalto', @S) | list
        (@L) | select('>', @S) | list
        people | map(attribute='pet.kind', default=@S) | list
        people | selectattr('age', 'ge', @I) | map(attribute='name') | list
        people | rejectattr('pet') | sort(attribute='age', reverse=@B) | map(attribute='name') | list
    """),
    "M": choices(
        "{@S: @A, 'k': @A} ; dict(a=@A) ; dict(@M, b=@A) ; dict((@M) | items) ; dict((@M) | dictsort)"
    ),
    "A": choices("""
        @S ; @S ; @I ; @N ; (@B) ; @L ; @M ; (@A or @A) ; (@A and @A) ; (@A if @B) ; (@A, @A) ; [@A]
        (@L)[@I]
        (@S)[@I] ; (@M).b ; (@M)['k'] ; (@M).get(@S) ; (@M).get('b', @A) ; (@M).values() | list ; (@L) | first
        (@M).items() | list ; (@L) | last ; (@L) | min ; numbers | max ; (@A) | default(@A) ; (@A).name
        @A + @A
    """),
    "K": choices("""
        @K@K ; @K@K@K ; <% if @A %>@K<% endif %> ; <% if @B %>@K<% elif @A %>@K<% else %>@K<% endif %>
        <% for x in @L %>@K<{ [loop.index, loop.revindex0, loop.first, loop.last] }><% endfor %>
        <% for i in range(@I) %>@K<% if @B %><% break %><% endif %>@K<% else %>@K<% endfor %>
        <% for x in @L %><% if @B %><% continue %><% endif %><{ loop.cycle(1, 2) }>@K<% endfor %>
        <% for x in @L %><{ [loop.previtem, loop.nextitem] }>@K<% endfor %>
        <% for x in @L if x and ns.count < 2 %><% set ns.count = ns.count + 1 %>@K<% endfor %>
        <% for x in @S if x != 'a' %><{ loop.length ~ x }><% endfor %>
        <% for x, v in (@M).items() %>@K<{ v }><% endfor %> ; <% set ns.text = ns.text + @S %><{ ns.text }>
        <% set x, (i, y) = @S, (@I, 0) %><{ x ~ i }> ; <% set y %>@K<% endset %><{ y | length }>
        <% set y | trim %>@K<% endset %><{ y }> ; <% filter upper | trim %>@K<% endfilter %>
        <% with x = @S, y = x %>@K<{ y }><% endwith %> ; <% generation %>@K<% endgeneration %>
        <% raw %>@X{{ s }}{% if %}@X<% endraw %> ; <% call(x) twice(@S) %>@K<{ x }><% endcall %>
    """),
}
PRELUDE = (
    "{% set ns = namespace(count=0, text='') %}{% set x, i = 'x', 1 %}"
    "{% macro wrap(inner, left='(', right=left * 2) %}{{ left ~ inner ~ right }}{% endmacro %}"
    "{% macro twice(a) %}{{ caller(a) }}{{ caller(a + '!') }}{% endmacro %}"
    "{% macro stars(k) %}{% if 0 < k < 9 %}*{{ stars(k - 1) }}{% endif %}{% endmacro %}"
)


def template(rng):
    def expand(rule, depth):
        form = rng.choice(RULES[rule] if depth > 0 and rule in RULES and rng.random() < 0.8 else LEAVES[rule])
        form = re.sub(r"<([%#{]) ", lambda m: "{" + m[1] + rng.choice(["", "", "-", "+"]) + " ", form)
        form = re.sub(r" ([%#])>", lambda m: " " + rng.choice(["", "", "-", "+"]) + m[1] + "}", form)
        form = re.sub(r" }>", lambda m: rng.choice([" }}", " -}}"]), form).replace("raw +%}", "raw %}")
        return re.sub(r"@([A-Z])", lambda m: expand(m[1], 3 if rule == "K" != m[1] else depth - 1), form)

    return PRELUDE * (rng.random() < 0.97) + expand("K", 2) + "{{ x }}" + expand("X", 0)
