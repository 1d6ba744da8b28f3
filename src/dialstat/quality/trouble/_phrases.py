"""Words and pairs of words that tell what a turn does, in the commonest languages of support chats.

They are spelled as `kernels.text.count_terms` spells them: "can't help" ends in the pair "t help",
two Chinese or Japanese characters are a pair, and ^ stands for the start of a text.
"""

_PHRASES = {
    "question": "?|\uff1f|\u061f|¿",
    "apology": """
        sorry|apologies|apologize|apologise|my mistake
        lo siento|disculpa|disculpe|disculpas|perdón|desculpe|desculpa|sinto muito
        désolé|désolée|excusez|entschuldigung|entschuldige|entschuldigen|mir leid|uns leid
        dispiace|scusa|scusi|spijt me|przepraszam|üzgünüm|maaf|извините|простите
        آسف|عذرا|أعتذر|क्षमा|माफ़|抱 歉|不 起|し 訳|ご め|죄송합니다|죄송해요
    """,
    "refusal": """
        cannot help|t help|cannot assist|t assist|unable to|not able|i cannot|t understand
        not understand|t catch|t know|not know|rephrase
        no puedo|no entiendo|no entendí|não posso|não consigo|não entendi|ne peux|pas compris
        ne comprends|nicht helfen|nicht verstanden|non posso|non capisco|niet helpen
        nie mogę|nie rozumiem|anlamadım|tidak mengerti|не могу|не понимаю|не понял
        لا أستطيع|لم أفهم|无 法|無 法
    """,
    "complaint": """
        useless|stupid|ridiculous|terrible|nonsense|annoying|frustrating|frustrated|unacceptable
        wtf|no sense|s wrong|is wrong|re wrong|are wrong|not helpful|not helping|not what|i said
        already told|already said|not listening|t work|not working|real person|a human|live agent
        inútil|no funciona|no entiendes|não funciona|inutile|marche pas|fonctionne pas
        nutzlos|unsinn|funktioniert nicht|non funziona|werkt niet|nie działa
        бесполезно|не работает|没 用|沒 用|不 对|不 對
    """,
    "yes": """
        ^ yes|^ yeah|^ yep|^ yup|^ sure
        ^ sí|^ sim|^ sì|^ oui|^ ja|^ tak|^ evet|^ да|^ 是|は い
    """,
    "acknowledgement": """
        thanks|thank|thx|bye|goodbye|cheers|^ ok|^ okay|^ great|^ perfect|s all|is all|be all
        all i|s it|s everything|^ nope|^ nothing|appreciate
        all set|welcome|good day|nice day|great day|# stop
        gracias|adiós|obrigado|obrigada|tchau|merci|revoir|danke|dank|tschüss|grazie|bedankt
        dziękuję|dzięki|teşekkürler|terima kasih|спасибо|شكرا|धन्यवाद|शुक्रिया
        谢 谢|謝 謝|再 见|好 的|が と|감사합니다|고마워요|👍|🙏
    """,
}


def phrases() -> dict[str, list[str]]:
    """The terms of each kind."""
    return {
        kind: [
            term.lstrip("^")
            for line in text.strip().splitlines()
            for term in line.strip().split("|")
        ]
        for kind, text in _PHRASES.items()
    }
