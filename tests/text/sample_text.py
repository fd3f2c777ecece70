"""Things that are not language, and some words to put around them."""

from vanilla_transformer.text.inline import Unit
from vanilla_transformer.text.recognise import recognise

ITEMS = [
    "{count}", "{0}", "{}", "{user.name!r:>8}", "{{team}}", "{{ a | b }}", "${item}", "$HOME", "$1", "#{id}", "%{who}",
    "{n, plural, one {# file} other {# files}}", "{% if x %}", "<%= name %>", "$t(key.one)", "[[page]]", "[NAME]",
    "%s", "%d", "%2$s", "%(name)s", "%.2f", "%-10s", "%lld", "%@", "%1", "%PATH%", ":name", "<user>", "__NAME__",
    "`git push -f`", "``a ` b``", "<code>if (a) b.</code>", "<img src='a b.png' alt=\"x > y\"/>", "<!-- a note -->",
    "&amp;", "&#8364;", "https://Example.com/Open-The/Door?a=1&b=Two#top", "http://x.org/a_(b)",
    "www.example.org/the/cat",
    "example.com", "ana.b+c@example.co.uk", "mailto:ana@example.org", "rapport.pdf", "/usr/local/bin", "~/notes/a.txt",
    "C:\\Users\\Ana\\new.txt", "192.168.0.1:80", "@ana_b", "#Topic", "max_length", "--dry-run", "v1.2.3",
    "(514) 555-0199",
    "+33 1 23 45 67 89", "123e4567-e89b-12d3-a456-426614174000", "🎂", "👩‍👩‍👧", "👍🏽", "🇫🇷", "1️⃣", "❤️",
    "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08", "data:image/png;base64,iVBORw0KGgo=", "2+2=4",
    "dd/MM/yyyy", "getUserName()", "-q", "f(x) = 2x + 1", "2 + 2 = 4", "$x^2 + y^2$", "1,5e-3", "rgb(255, 0, 0)",
    "079 123 45 67", "FR76 3000 6000 0112 189", "2001:db8::1", "amazon.it", "src/components/button", "maisonId",
    "prénom_client", "__main__", "%Y-%m-%d", "JJ/MM/AAAA", "%prénom%", ":firstName", "Ym9uam91cg==", "--couleur=rouge",
    "[sic]", "[code]le chien[/code]",
]  # fmt: skip
UNSEEN = ["東京", "Łukasz", "Привет", "→", "\ufffc", "\0"]
FRENCH = ["le", "chat", "mange", "une", "pomme", "rouge", "Il", "pleut", "l'eau", "TRÈS", "ici.", "et", "vite,", "?"]


def spans_in(text):
    return [span.text for span in recognise(Unit.of([text])).spans]
