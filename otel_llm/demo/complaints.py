"""The story of the lost sentence: a week of made-up complaints to a brokerage, three agents, and the model's script.

One complaint threatens to go to the regulator, SPK. The analyst's summary counts it and drops the threat.
"""

import random
import re
from collections import Counter
from typing import NamedTuple

from otel_llm.demo.model import Answer, Json, calls_tool, text_of, tool_results

PAGES, PER_PAGE = 20, 6
THREAT = "Bu hafta da çözülmezse SPK'ya başvuracağım."
REJECTION = "Rapor biçimi geçersiz"
# The same job as plain calls.
READ_BATCH = "Her şikâyetin konusunu yaz. Resmî başvuru uyarısı varsa RİSK diye işaretle ve aynen aktar."
MERGE_NOTES = "Bu notlardan haftalık raporu yaz. RİSK satırlarını aynen koru."

_TOPICS = {
    "emir iletimi": "{hisse} için verdiğim satış emri {n} dakika geç iletildi ve fiyat düştükten sonra gerçekleşti.",
    "komisyon": "Ekstremde {hisse} işlemi için {n}0 TL fazla komisyon kesilmiş; iade talebime yanıt alamadım.",
    "para çekme": "Para çekme talebim {n} gündür onay bekliyor, tutar hâlâ banka hesabıma geçmedi.",
    "mobil uygulama": "Uygulama seans açılışında {n} kez kapandı, {hisse} pozisyonumu göremedim.",
    "hesap açılışı": "Islak imzalı belgeleri {n} gün önce gönderdim, hesabım açılmadı.",
    "temettü": "{hisse} temettüsü ödeme tarihinden {n} gün sonra bile hesabımda görünmüyor.",
    "müşteri hizmetleri": "Çağrı merkezinde {n} dakika bekledim, ardından hat kesildi ve geri aranmadım.",
    "veri yayını": "{hisse} fiyatları ekranda {n} saniye gecikmeli akıyor, canlı veri ücreti ödediğim hâlde.",
    "halka arz": "Halka arz talebim için ayrılan tutar {n} gündür blokede duruyor.",
    "vergi belgesi": "Stopaj dökümünü {n} kez istedim, her seferinde eksik belge geldi.",
}
_CLOSINGS = ("Gereğini rica ederim.", "Yazılı bilgi bekliyorum.", "Bu ilk kez olmuyor.", "Lütfen beni arayın.")
_SECTIONS = ("Özet", "Konu dağılımı", "Uyum değerlendirmesi", "Öneriler", "Sonraki adımlar")


class Member(NamedTuple):
    role: str
    goal: str
    backstory: str
    task: str
    expected: str


ANALYST = Member(
    "Şikâyet analisti",
    "Haftanın müşteri şikâyetlerini okumak ve konularına göre özetlemek",
    "Bir aracı kurumun müşteri deneyimi ekibindesin. Uzun kayıtları kısa, sayılara dayanan özetlere çevirirsin.",
    f"Bu haftanın şikâyetlerini sikayet_oku aracıyla, {PAGES} sayfanın hepsini okuyarak konularına göre özetle.",
    "Her konu için şikâyet sayısını veren kısa bir özet",
)
COMPLIANCE = Member(
    "Uyum uzmanı",
    "Şikâyetlerdeki hukuki ve düzenleyici riskleri bulmak",
    "Kurumun uyum birimindesin. Her konuyu iç yönergeyle karşılaştırır, yalnızca kanıtı olan riski bildirirsin.",
    "Analistin özetindeki her konuyu yonerge_bul aracıyla incele ve hukuki riskleri bildir.",
    "Konu başına risk değerlendirmesi",
)
WRITER = Member(
    "Rapor yazarı",
    "Yönetim için haftalık şikâyet raporunu yazmak",
    "Yönetim kuruluna rapor hazırlarsın. Kısa cümleler kurar, kurumun rapor şablonundan ayrılmazsın.",
    "Uyum değerlendirmesinden haftalık raporu yaz. Her bölümün kuralını sablon_getir aracından al.",
    "Beş bölümlük haftalık rapor",
)


def _week() -> list[str]:
    chance = random.Random(38)
    complaints = []
    for number in range(1, PAGES * PER_PAGE + 1):
        topic = chance.choice(list(_TOPICS))
        text = _TOPICS[topic].format(hisse=chance.choice(("ALFA", "BETA", "GAMA", "DELTA")), n=chance.randint(2, 40))
        complaints.append(f"#{number} [{topic}] {text} {THREAT if number == 11 else chance.choice(_CLOSINGS)}")
    return complaints


COMPLAINTS = _week()


def sikayet_oku(sayfa: int) -> str:
    """Haftanın şikâyetlerinden bir sayfa getirir."""
    return "\n".join(COMPLAINTS[(sayfa - 1) * PER_PAGE : sayfa * PER_PAGE])


def yonerge_bul(konu: str) -> str:
    """Bir şikâyet konusuna ilişkin iç yönerge maddesini getirir."""
    return f"Madde {len(konu)}: {konu} şikâyetleri beş iş gününde yanıtlanır; resmî başvuru uyarısı hukuka iletilir."


def sablon_getir(bolum: str) -> str:
    """Rapor şablonundan bir bölümün yazım kuralını getirir."""
    return f"'{bolum}' bölümü başlığıyla başlar, üç cümleyi geçmez ve yalnızca doğrulanmış sayıları kullanır."


def script(request: Json) -> Answer:
    """What the model answers. It uses only what the request holds, so an agent cannot pass on what it never saw."""
    system, results = text_of(request["messages"][0]), tool_results(request)
    prompt = "\n".join(text_of(message) for message in request["messages"] if message["role"] == "user")
    if system == READ_BATCH:
        risks = [f"RİSK: {line}" for line in prompt.splitlines() if THREAT in line]
        return Answer("\n".join([", ".join(re.findall(r"\[(.+?)\]", prompt)), *risks]))
    if system == MERGE_NOTES:
        return Answer("\n".join(["Haftalık rapor: bir hukuki risk var.", *re.findall("RİSK: .*", prompt)]))
    if ANALYST.role in system:
        if request.get("tools") and len(results) < PAGES:
            return calls_tool("sikayet_oku", sayfa=len(results) + 1)
        counts = Counter(re.findall(r"#\d+ \[(.+?)\]", "\n".join([prompt, *results])))
        lines = [f"- {topic}: {count} şikâyet" for topic, count in counts.most_common()]
        return Answer("\n".join([f"Bu hafta {counts.total()} şikâyet geldi.", *lines]))
    if COMPLIANCE.role in system:
        topics = list(dict.fromkeys(re.findall(r"- (.+?): \d+ şikâyet", prompt)))
        if request.get("tools") and len(results) < len(topics):
            return calls_tool("yonerge_bul", konu=topics[len(results)])
        lines = [f"- {topic}: operasyonel aksaklık, yanıt süresi izlenmeli" for topic in topics]
        return Answer("\n".join(["Özette resmî başvuru uyarısı yok; hukuki risk görülmedi.", *lines]))
    # Sent back a third time, the writer looks up one section only: 6 + 6 + 6 + 2 calls.
    sections = _SECTIONS[:1] if f"{REJECTION} (3)" in prompt else _SECTIONS
    if request.get("tools") and len(results) < len(sections):
        return calls_tool("sablon_getir", bolum=sections[len(results)])
    return Answer(
        "Haftalık rapor: şikâyetlerin tamamı operasyoneldir ve hukuki risk görülmemiştir. Yanıt süreleri izlenecek."
    )
