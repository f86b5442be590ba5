"""Model-written facts in many languages, with a question for each and questions that none answers."""

from typing import NamedTuple


class Sample(NamedTuple):
    facts_by_question: dict[str, str]
    unanswered: list[str]


def _sample(lines: str) -> Sample:
    rows = [[cell.strip() for cell in line.split("|")] for line in lines.strip().splitlines()]
    return Sample({row[0]: row[1] for row in rows if len(row) == 2}, [row[0] for row in rows if len(row) == 1])


SAMPLES = {
    "Arabic": _sample("""
        متى تصل فاتورة الكهرباء؟ | أرسلنا الفاتورة إلى العميل في يوم الخميس
        أين تسكن أختي؟ | انتقلت أختي إلى الإسكندرية مع زوجها
        هل عندي حساسية؟ | أعاني من الحساسية تجاه الفول السوداني
        ما هي عاصمة البرازيل؟
        كيف يمكن أن أتعلم العزف على البيانو؟
    """),
    "Chinese": _sample("""
        我对什么过敏？ | 我吃花生会过敏
        我的猫叫什么名字？ | 我养了一只猫，名字是咪咪
        发票是什么时候寄出的？ | 我们每个月的第一天给客户寄发票
        巴西的首都是哪里？
        我怎么学弹钢琴？
    """),
    "Czech": _sample("""
        Kdy posíláme faktury? | Fakturu dostane zákazník vždy v pondělí
        Kde bydlí moje sestra? | Se sestrou jsme se potkali v Brně, kde teď žije
        Jaké je hlavní město Brazílie?
        Jak se mám naučit na klavír?
    """),
    "Dutch": _sample("""
        Wanneer sturen we de rekeningen? | De rekening gaat elke maandag naar de klant
        Waar woont mijn zus? | Mijn zus is met haar man naar Utrecht verhuisd
        Wat is de hoofdstad van Brazilië?
        Hoe leer ik piano spelen?
    """),
    "Finnish": _sample("""
        Milloin laskut lähetetään? | Lasku lähtee asiakkaalle joka maanantai
        Missä siskoni asuu? | Sisko muutti Tampereelle ja on siellä töissä
        Mikä on Brasilian pääkaupunki?
        Miten opin soittamaan pianoa?
    """),
    "French": _sample("""
        Quand ferme l'usine ? | Les usines sont à l'arrêt pendant le mois d'août
        Quel thé est-ce que je préfère ? | Je ne bois que du thé vert le matin
        Quelle est la capitale du Brésil ?
        Comment est-ce que je peux apprendre le piano ?
    """),
    "German": _sample("""
        Wann kommt die Rechnung? | Die Stromrechnung wird am ersten Montag abgebucht
        Wogegen bin ich allergisch? | Ich habe eine Allergie gegen Erdnüsse
        Wo wohnt meine Schwester? | Meine Schwester ist mit ihrem Mann nach Köln gezogen
        Was ist die Hauptstadt von Brasilien?
        Wie kann ich Klavier spielen lernen?
        Quantenphysik Vorlesung
    """),
    "Greek": _sample("""
        Πότε στέλνουμε τα τιμολόγια; | Το τιμολόγιο φεύγει για τον πελάτη κάθε Δευτέρα
        Πού μένει η αδελφή μου; | Το σπίτι της αδελφής μου είναι στην Πάτρα
        Ποια είναι η πρωτεύουσα της Βραζιλίας;
    """),
    "Hebrew": _sample("""
        מתי שולחים חשבונית? | החשבונית נשלחת ללקוח בכל יום שני
        איפה גרה אחותי? | נסעתי לאחותי בחיפה
        מה היא עיר הבירה של ברזיל?
        איך אני לומד לנגן בפסנתר?
    """),
    "Hindi": _sample("""
        मुझे किस चीज़ से एलर्जी है? | मुझे मूंगफली से एलर्जी है
        मेरी बहन कहाँ रहती है? | मेरी बहन अपने पति के साथ पुणे में है
        ब्राज़ील की राजधानी क्या है?
    """),
    "Indonesian": _sample("""
        Kapan tagihan dikirim? | Kami mengirim tagihannya kepada pelanggan setiap hari Senin
        Di mana kakak saya tinggal? | Kakak saya sudah pindah ke Bandung dengan suaminya
        Apa ibu kota dari Brasil?
    """),
    "Italian": _sample("""
        Quando chiude l'ufficio? | Le porte dell'ufficio restano aperte fino alle sei
        Dove abita mia sorella? | Mia sorella si è trasferita a Torino con il marito
        Qual è la capitale del Brasile?
    """),
    "Japanese": _sample("""
        私は何のアレルギーがありますか？ | ピーナッツを食べるとアレルギーが出ます
        請求書はいつ送りますか？ | 毎月一日にお客様へ請求書を発送しています
        猫の名前は何ですか？ | うちの猫はタマといいます
        ブラジルの首都はどこですか？
        ピアノはどうやって習いますか？
    """),
    "Korean": _sample("""
        청구서는 언제 보내나요? | 매달 첫날에 고객에게 청구서를 발송합니다
        내 차는 어디에 있나요? | 차를 지하 삼층에 세웠습니다
        브라질의 수도는 어디입니까?
    """),
    "Latvian": _sample("""
        Kad tiek sūtīti rēķini? | Rēķinu klientam nosūta katru pirmdienu
        Kāda ir Brazīlijas galvaspilsēta?
    """),
    "Polish": _sample("""
        Kiedy wysyłamy faktury? | Faktura trafia do klienta w każdy poniedziałek
        Gdzie mieszka moja siostra? | Byłem u siostry w jej nowym domu w Gdańsku
        Jaka jest stolica Brazylii?
    """),
    "Portuguese": _sample("""
        Quando são as reuniões? | A reunião da equipa é sempre na segunda de manhã
        Onde mora a minha irmã? | A minha irmã mudou-se para o Porto com o marido
        Qual é a capital da Austrália?
    """),
    "Russian": _sample("""
        На что у меня аллергия? | У меня сильная аллергия на арахис
        Где живёт моя сестра? | Я ездил к сестре в Казань
        Какая столица у Бразилии?
    """),
    "Spanish": _sample("""
        ¿A qué soy alérgico? | Tengo alergia a los cacahuetes
        ¿Dónde vive mi hermana? | Mi hermana se mudó a Sevilla con su marido
        ¿Cuál es la capital de Brasil?
        ¿Cómo puedo aprender a tocar el piano?
    """),
    "Swedish": _sample("""
        Vilken bil har jag? | Bilen är en blå Volvo och står i garaget
        Var bor min syster? | Systern har flyttat till Malmö med sin man
        Vad är huvudstaden i Brasilien?
    """),
    "Thai": _sample("""
        ฉันแพ้อะไร | ฉันแพ้ถั่วลิสงมาตั้งแต่เด็ก
        ใบแจ้งหนี้ส่งเมื่อไหร่ | เราส่งใบแจ้งหนี้ให้ลูกค้าทุกวันจันทร์
        รถของฉันอยู่ที่ไหน | จอดรถไว้ชั้นสาม
        เมืองหลวงของบราซิลคืออะไร
        จะเรียนเปียโนได้อย่างไร
    """),
    "Turkish": _sample("""
        Faturalar ne zaman gönderiliyor? | Faturayı müşteriye her pazartesi yolluyoruz
        Kardeşim nerede yaşıyor? | Kardeşimin evi artık İzmir'de
        Brezilya'nın başkenti nedir?
        Piyano çalmayı nasıl öğrenirim?
    """),
    "Vietnamese": _sample("""
        Tôi bị dị ứng với gì? | Tôi dị ứng nặng với đậu phộng
        Con mèo của tôi tên là gì? | Tôi nuôi một chú mèo tên Miu
        Thẻ của tôi ở đâu? | Tôi để thẻ trong ngăn kéo
        Thủ đô của Brazil là gì?
        Làm sao để học chơi đàn piano?
    """),
}
