"""Lists the function words of languages other than English, which say little of what a text is about.

The lists are model-written. They hold articles, pronouns, question words, prepositions, conjunctions and auxiliaries,
and no nouns: published lists of stop words have "order" and "bill", and half the syllables of Vietnamese.
"""

SPACED = {
    "Arabic": """
        ما ماذا من متى أين كيف لماذا كم هل أي أية بماذا لمن بم مم في على إلى عن مع عند لدى بين بعد قبل خلال حتى منذ حول
        ضد و أو ثم لكن أن إذا لا لم لن ليس قد لقد هو هي هم أنا نحن أنت هذا هذه ذلك تلك هؤلاء الذي التي الذين اللذان كان
        كانت كانوا يكون تكون تم يتم تمت يمكن يجب كل بعض غير أيضا هناك هنا له لها لهم لي لنا به بها فيه فيها منه منها
        عليه عليها إليه إليها عنه عنها أنه أنها عندما كما مما بما وما ومن وفي وهو وهي بأي لأي عندي لديه لديها أحد
    """,
    "Bengali": """
        কি কী কে কার কাকে কোন কোথায় কখন কবে কেন কিভাবে কীভাবে কত আমি আমার আমাকে আমরা আমাদের তুমি তোমার আপনি আপনার সে
        তিনি তার তারা এই ওই সেই এটা এটি একটি একটা এবং ও আর বা কিন্তু যে না নয় নেই আছে ছিল হয় হবে হল করে করা থেকে জন্য
        সাথে সঙ্গে মধ্যে
    """,
    "Bulgarian": """
        какво кой коя кое кои кого къде кога защо как колко какъв каква какви ли аз ти той тя то ние вие те ме ми му го
        се си моят моята този тази това тези който която което и или но а че да ако не е са съм бе беше бяха ще има в
        във на с със за от до по при към след през
    """,
    "Catalan": """
        què qui quin quina quins quines on quan com quant quants el la els les l un una uns unes jo tu ell ella
        nosaltres ells em et es ens li hi ho meu meva seu seva aquest aquesta això i o però si no de d del dels a al als
        en amb per pel sobre és són era va van ser ha han he està
    """,
    "Croatian, Bosnian and Serbian": """
        što šta tko ko koji koja koje koju gdje gde kada kad zašto kako koliko li ja ti on ona ono mi vi oni me mu ga se
        moj moja moje naš taj ta to ovaj ova ovo i ili ali a da ako ne nije je su sam smo bio bila bilo će bi ima u na
        s sa za od do iz o po kod
        шта ко који која које где када зашто како колико ли ја он она ми они се мој моја то ово и или али да не није је
        су сам био била ће у на са за од до из о
    """,
    "Czech and Slovak": """
        co čo kdo kto koho komu kde kam kdy kedy proč prečo jak ako kolik koľko jaký jaká jaké aký aká aké který která
        které ktorý ktorá ktoré já ty on ona my vy oni mě mi mu ho se sa si můj môj moje náš jeho její ten ta to tento
        a i nebo alebo ale že aby když ne nie není je jsou sú jsem som jsme sme byl byla bylo bol bola bude by má mám
        v ve vo na s z ze k ke o od do po pro pre při za u jako
    """,
    "Danish and Norwegian": """
        hvad hva hvem hvor hvornår når hvorfor hvordan hvilken hvilket hvilke jeg du han hun vi de mig meg dig deg sig
        seg min mit mitt mine din vores vår hans hendes hennes den det denne dette disse en et ei og eller men at å som
        der hvis om ikke er var være blev ble bliver blir har havde hadde kan skal vil i på til fra af av med for ved
    """,
    "Dutch": """
        wat wie waar wanneer waarom hoe hoeveel welk welke de het een ik jij je u hij zij ze wij we mij me hem haar ons
        onze mijn jouw uw zijn hun zich dit dat deze die er en of maar als dan omdat niet geen ook is ben bent was waren
        wordt worden werd werden heb heeft hebben had kan kunnen moet zal zou in op aan van voor met naar bij uit over
        door om te tot
    """,
    "Finnish": """
        mikä mitä minkä mitkä missä mistä mihin mille millä kuka kenen ketä milloin miksi miten kuinka paljonko montako
        millainen minä sinä hän me te he se ne minun sinun hänen meidän minulla minulle sen sitä tämä tuo nämä joka
        jotka ja tai mutta että jos kun kuin ei en on ovat olen oli olivat ollut olla onko oliko voi myös kanssa
    """,
    "French": """
        que qu qui quoi quel quelle quels quelles lequel laquelle où quand pourquoi comment combien dont le la les l un
        une des du de d au aux je j tu il elle on nous vous ils elles me m te t se s lui leur leurs y en mon ma mes ton
        ta son sa ses notre nos votre vos ce c cet cette ces cela ça et ou mais si comme car ne n pas est sont suis
        était étaient être a ai as avons avez ont avait avoir fait peut doit à dans sur sous pour par avec sans chez
        entre vers
    """,
    "German": """
        was wer wen wem wessen wo wann warum wieso weshalb wie viel viele welche welcher welches welchen welchem woher
        wohin wofür womit worauf woran worum wodurch wovon wozu worin woraus worüber der die das den dem des ein eine
        einer eines einen einem ich du er sie es wir ihr man mich mir dich dir sich uns ihm ihn ihnen mein meine meinen
        meinem meiner dein deine sein seine seinen seiner ihre ihren ihrer unser unsere dies diese dieser dieses diesen
        diesem und oder aber dass wenn weil ob als auch noch nicht kein keine ist sind bin bist war waren wird werden
        wurde wurden worden habe hast hat haben hatte hatten kann können konnte muss müssen soll sollte gibt gab in im
        ins an am auf aus bei beim mit nach von vom vor zu zum zur für über unter um durch gegen ohne bis seit zwischen
        während
    """,
    "Greek": """
        τι ποιος ποια ποιο ποιοι ποιες ποιον ποιου ποιους ποιων ποιας πού πότε γιατί πώς πόσο πόσα πόσοι πόσες πόση ο η
        το οι τα του της των τον την τη τους τις ένας μια ένα έναν ενός μιας εγώ εσύ εμείς μου σου μας σας αυτός αυτή
        αυτό αυτά οποίος οποία οποίο και αλλά αν ότι όταν ως όπως να θα δεν μην είναι είμαι ήταν έχει έχω έχουν είχε
        μπορεί πρέπει σε στο στη στην στον στα στους στις από με για προς κατά μετά πριν μεταξύ
    """,
    "Hebrew": """
        מה מי איפה היכן מתי למה מדוע איך כיצד כמה איזה איזו אילו האם מהו מהי לאן אני אתה את הוא היא אנחנו הם הן זה זו
        זאת אלה של שלי שלך שלו שלה שלנו לי לך לו לה לנו על עם אל מן בין אחרי לפני עד או אבל אם כי אשר גם לא אין יש היה
        הייתה היו יהיה כל ב ל ה ו מ
    """,
    "Hindi": """
        क्या कौन कौनसा कौनसी किस किसे किसने किसका किसकी किसके किसको किससे किन कहाँ कहां कब क्यों कैसे कैसा कितना कितने
        कितनी सा सी मैं मुझे मेरा मेरी मेरे हम हमारा आप आपका तुम वह वे यह ये इस उस इन उन इसके उसके उनके अपना अपने अपनी
        जो जिस एक कोई कुछ का की के को से में पर ने तक लिए द्वारा साथ बारे और या लेकिन कि तो भी ही जब नहीं है हैं हूँ था
        थी थे हो होता होती होते हुआ हुई हुए गया गई गए जाता जाती जाते जा किया किए कर करता करती करते करने करना रहा रही रहे
        सकता सकती सकते
    """,
    "Hungarian": """
        mi mit mik ki kit kinek hol hová honnan mikor miért hogyan hány mennyi melyik milyen mire a az egy én te ő ők
        nekem ez ezt azt aki ami amely és vagy de hogy ha mint is nem nincs van vannak vagyok volt voltak lesz kell meg
        el után előtt között szerint
    """,
    "Indonesian and Malay": """
        apa apakah siapa mana dimana kapan bila mengapa kenapa bagaimana berapa saya aku kamu anda dia ia kami kita
        mereka ini itu yang sebuah seorang para dan atau tetapi tapi jika kalau karena bahwa juga tidak bukan adalah
        ialah ada akan sudah telah sedang bisa dapat harus di ke dari pada kepada untuk dengan dalam oleh tentang
        sebagai
    """,
    "Italian": """
        che cosa chi quale quali qual dove quando perché come quanto quanta quanti quante cui il lo la i gli le l un uno
        una io tu lui lei noi voi loro mi ti si ci ne mio mia miei tuo suo sua nostro questo questa quello quella e ed o
        ma se anche non è sono era erano fu essere stata ho hai ha hanno aveva viene può deve di del dello della dei
        degli delle dell a al allo alla ai agli alle all da dal dalla dall in nel nella nei nelle nell su sul sulla sull
        con per tra fra
    """,
    "Persian": """
        چه چی چیست کی کیست کجا کجاست چرا چگونه چطور چند چقدر کدام آیا من تو او ما شما آنها این آن یک خود و یا اما که اگر
        هم را از به با در بر برای تا است هست هستند هستم نیست بود بودند شد شده شود می نمی ها های ای دارد دارم کرد کند
    """,
    "Polish": """
        co czego czym kto kogo komu gdzie kiedy dlaczego jak ile ilu jaki jaka jakie jakim jakiego który która które
        którym której czy ja ty on ona ono my wy oni mnie mi go mu się mój moja moje nasz jego jej ich ten ta to te tego
        tym i a oraz lub albo ale że jeśli nie jest są jestem był była było były być będzie został została ma mam może
        w we na z ze do od o po za dla przez przy u jako
    """,
    "Portuguese": """
        que quem qual quais onde quando porque como quanto quanta quantos quantas o a os as um uma uns umas eu tu você
        ele ela nós eles elas me te se lhe meu minha meus seu sua seus nosso nossa este esta esse essa isso isto e ou
        mas também não é são sou era foi foram ser está estão estou tem têm tenho há pode deve de do da dos das em no na
        nas num numa ao aos por pelo pela para com sem sobre entre até
    """,
    "Romanian": """
        ce cine care cui unde când cum cât câte câți un o unui unei niște al a ai ale cel cea eu tu el ea noi voi ei ele
        mă îmi se își meu mea său nostru lui acest această și sau dar că dacă să nu este e sunt era fost fi am are au
        va poate de la în din pe cu pentru prin despre fără după între
    """,
    "Russian": """
        что чего чем чему чём кто кого кому кем где куда откуда когда почему зачем как сколько какой какая какое какие
        какого каком каким какую каких какому какими каков какова каково каковы чей ли я ты он она оно мы вы они меня
        мне тебя нас нам вас вам его её их ему ей им него неё них мой моя моё мои наш ваш свой свои своей себя это этот
        эта эти этого этом этой тот то того том такое который которая которое которые которого которой которых и или но
        а если чтобы также же бы не нет есть был была было были быть будет является может можно в во на с со к по о об
        от до из за у для при про под над без после между через
    """,
    "Spanish": """
        qué quién quiénes cuál cuáles dónde cuándo cómo cuánto cuánta cuántos cuántas el la los las lo un una unos unas
        yo tú ella usted nosotros ellos ellas me te se nos le les mi mis su sus nuestro nuestra este esta estos estas
        esto ese esa eso y e o u pero si porque también no es son soy era eran fue fueron ser sido están estoy estaba ha
        han he hay había tiene tienen tengo tenía tuvo hace hizo puede pueden debe de del a al en con sin por para sobre
        entre desde hasta según durante
    """,
    "Swahili": """
        nini nani wapi lini gani vipi ngapi je mimi wewe yeye sisi wao yangu wangu yake wake hii huu huyo hiyo na au
        lakini kwamba kama ni si alikuwa kuwa kuna ya wa za la cha vya kwa katika kwenye kutoka
    """,
    "Swedish": """
        vad vem var vart när varför hur vilken vilket vilka jag du han hon vi ni de mig dig sig oss min mitt mina din
        vår hans hennes sin den det denna detta en ett och eller men att som om inte är vara blev blir har hade kan ska
        vill finns i på till från av med för vid
    """,
    "Tagalog": """
        ano anong sino saan kailan bakit paano ilan magkano alin ba ako ko ikaw ka mo siya niya kami tayo namin sila ito
        iyon ang ng mga sa si ni kay ay na at o pero kung hindi may para po
    """,
    "Turkish": """
        ne neyi neye neyin neyle neler nedir nelerdir neydi kim kimin kime kimi kimdir kimdi nerede nereye nereden
        nerededir neden niçin niye nasıl kaç kaçtır kadar hangi hangisi hangisidir mı mu mıdır mudur ben sen o biz siz
        onlar benim bana beni senin onun ona onu bizim bu şu bunu bunun bir her ve veya ya ama ki da de eğer değil var
        yok için ile gibi göre sonra önce tarafından olan olarak olur oldu olduğu olmuştur idi eder etti edilir edilen
        etmiştir edilmiştir zaman ın un nın nun ta te dan den yı yu ye
    """,
    "Ukrainian": """
        що чого чим хто кого кому де куди коли чому як скільки який яка яке які якого якому яку чи я ти він вона воно ми
        ви вони мене мені нас його її їх мій моя моє наш це цей ця ці той і й та або але а якщо щоб не є був була було
        були буде може в у на з із зі до від за для по про при під після
    """,
    "Urdu": """
        کیا کون کس کہاں کب کیوں کیسے کتنا کتنے میں مجھے میرا میری ہم آپ وہ یہ اس ان ایک کا کی کے کو سے پر نے تک لیے اور
        یا لیکن کہ بھی نہیں ہے ہیں ہوں تھا تھی تھے ہو گیا
    """,
}

VIETNAMESE = """
    gì ai nào đâu sao bao nhiêu khi tôi mình bạn chúng họ nó ông này đó ấy kia các những một mỗi cái và hoặc hay nhưng
    nếu vì thì mà rằng là có không chưa được bị đã đang sẽ phải cũng vẫn rất của cho với ở tại trong trên từ đến về vào
    ra để bởi do theo như
"""
"""These are compared with their accents, which alone tell "bạn" (you) from "bàn" (table)."""

UNSPACED = """
    为什么 為什麼 什么时候 什麼時候 什么 什麼 怎么样 怎麼樣 怎么 怎麼 怎样 如何 多少 哪里 哪裡 哪儿 哪个 哪個 哪些 哪一
    哪种 是否 我们 我們 你们 你們 他们 他們 这个 這個 那个 那個 这些 這些 一个 一個 没有 沒有 可以
    谁 誰 哪 吗 嗎 呢 吧 啊 我 你 您 他 她 它 这 這 那 的 了 是 在 有 和 与 與 或 对 對 把 被 从 從 给 給 也 都 就 很
    ですか でしたか ますか ましたか ました でした ください について という です ます した して する いる ある ない
    どこ いつ だれ なぜ どう どの どれ どんな なん いくら これ それ この その から まで
    何 私 僕 は が を に の で と も へ か
    อะไร ใคร ที่ไหน ไหน เมื่อไหร่ เมื่อไร เมื่อ ทำไม อย่างไร ยังไง เท่าไหร่ เท่าไร เท่าใด กี่ ใด ไหม หรือ ฉัน คุณ เขา เรา
    ที่ ซึ่ง ของ และ แต่ กับ ใน จาก โดย เพื่อ สำหรับ เกี่ยวกับ เป็น คือ มี ได้ ให้ จะ ไม่ ว่า นี้ นั้น การ ความ ถูก อยู่
    แล้ว ครับ ค่ะ บ้าง
"""
"""These are Chinese, Japanese and Thai. They are found inside runs of letters, the longest first."""

KOREAN = """
    무엇 뭐 뭘 무슨 누구 누가 어디 언제 왜 어떻게 어떤 어느 얼마 얼마나 몇 나 내 저 제 우리 너 그 이 것 수
    있 없 했 하 합니까 입니까 인가요 뭐야 뭐예요
"""
KOREAN_ENDINGS = """
    입니까 입니다 인가요 습니까 습니다 합니까 합니다 했나요 하나요 이에요 에서는 에서 에게 으로 부터 까지 나요 어요 예요
    은 는 이 가 을 를 에 의 도 로 와 과
"""

ALSO_ENGLISH = """
    ai al ale als ang au ben bent bin bio car cha ci cine com come comment con cu cui cum dan del den dig din dir dit
    dont door dos dove ed em era est et eu fi fu gab go ha han hans hast hat hay her ho hon hun im ins io jest kim ko la
    las lei li los ma mam man mas may meg men met mi min mina mine mint mir mit mitt mo mon mu na nas ni non nos num nun
    om ons op os par para pas pe per po pour pre pro sa sam sem sen ser sin son sous ta te ten till ton tot tra tu ty um
    un va van var vem vi vid volt war ya ye yo
"""
"""English text has these too, as words, names or abbreviations, so they are a weak sign of another language."""
