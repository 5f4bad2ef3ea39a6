"""The words that frame an answer, and the words that put it in doubt.

English and Chinese are covered. In other languages the matcher trusts no word that it cannot find
in the question, so a negation that is missing here still goes to the judge.
"""

from contexteval.grading.text import stem, words


class Phrases:
    """Runs of tokens. Written apart by spaces, with `_` for a space inside a phrase."""

    def __init__(self, text: str) -> None:
        self._by_first: dict[str, list[list[str]]] = {}
        for phrase in sorted(map(words, text.split()), key=len, reverse=True):
            self._by_first.setdefault(phrase[0], []).append(phrase)

    def find(self, tokens: list[str]) -> list[range]:
        """Where phrases stand, taking the longest at each place."""
        found: list[range] = []
        by_first = self._by_first
        for at, token in enumerate(tokens):
            if token in by_first:
                for phrase in by_first[token]:
                    if tokens[at : at + len(phrase)] == phrase:
                        found.append(range(at, at + len(phrase)))
                        break
        return found


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ENGLISH = _set("the is are of you it what which how who when where why does did do and to for")

FUNCTION_WORDS = ENGLISH | _set(
    """a an was were be been being am has have had having will would shall can could may must
    should in on at by with from as into onto within during through via per about around upon that
    this these those there here its they them their he him his she her we us our your i me my whom
    whose many much so then also just all any each every both such very too up out s or if 's 're
    've 'll 'd 'm 的 了 是 在 为 為 有 于 於 从 由 被 把 将 以 对 与 和 及 这 這 那 其 该 此 它 他
    她 们 我 你 您 个 中 里 上 内 就 即 也 都 所 之 而 会 能 可 要 应 到 给 向 用 叫 称 等 着 过 得
    地 时 吗 呢 吧 啊 哪 谁 什 么 何 几 请 嗯 哦 呀 ist sind der die das est sont le la les es son
    el los las il e sao o de em en は が を に の で す だ 입니다 это"""
)

FRAMING = _set(
    """answer answers question questions correct right short simple simply brief briefly final
    according based provided given available retrieved supplied relevant above following attached
    context document documents documentation docs text texts passage passages article source
    sources information info material materials excerpt excerpts record records data content
    knowledge base paragraph section page file files note notes details evidence reference policy
    state states stated say says said mention mentions mentioned indicate indicates indicated show
    shows shown list lists listed name names named call calls called known identify identifies
    identified describe describes described specify specifies specified report reports reported
    confirm confirms confirmed give gave gives tell tells explain explains noted point points refer
    refers referred written put puts make makes made get gets got take takes took use uses used
    need needs include includes included offer offers come comes came go goes set turn turns find
    finds found look looks looked looking check checked checking read reading review reviewed
    reviewing search searched searching see ask asked asking want wanted seek after sure certainly
    course absolutely definitely clearly clear indeed exactly precisely explicitly directly
    specifically namely plainly currently approximately roughly total number amount great good
    happy glad help helps helpful hope thanks thank please let know like else anything further more
    other hello hi okay ok well yes summary conclusion result therefore thus hence overall quick
    quickly easy fact response query inquiry regarding shared located version word words story key
    takeaway straightforward documented recorded cited cites quote quotes quoted explicit evident
    obvious obviously apparent appears seems suggests reveals reveal noting stating writes saying
    understand understanding gather believe learned determine determined conclude concluded verify
    verified confident confidently certain handbook manual guide faq snippet snippets extract entry
    results findings finding requested wondering curious sought interested interesting excellent
    pleasure welcome assist assistance helping useful clarify clears clarifies dig deeper detail
    elaborate additional anytime again cheers regards gladly basically essentially terms nutshell
    agree agrees correctly sum summarize summarise recap wiki internal database knowledgebase
    attachment website site reply replied value item term phrase detailed highlights establishes
    affirms supports asserts tells told reads comes cite refer referring according consulting
    consulted examined examining scanned scanning stored supplied uploaded matching match matches
    best closest actual exact precise definitive official confirmed follows"""
)

FRAMING_PHRASES = Phrases(
    """答案 回答 问题 正确 根据 依据 按照 据 提供 给出 给定 检索 相关 上述 以上 以下 如下 上下文
    上文 文档 文件 文本 文章 文中 原文 段落 资料 材料 信息 内容 记录 记载 知识库 来源 显示 表明
    指出 提到 提及 说明 写道 写明 所述 描述 可知 得知 可以 看出 来看 看到 找到 查到 查阅 查询 查找
    阅读 发现 确认 确定 明确 清楚 当然 好的 没问题 简单 简而言之 简言之 总之 综上 因此 所以 结论
    结果 最终 具体 确切 准确 来说 说 正是 应该 应当 名为 名叫 叫做 称为 位于 一共 总共 共 大约 约
    希望 帮助 帮到 谢谢 感谢 提问 询问 问 关于 针对 经过 经 通过 您好 你好 如有 其他 随时 告诉 答
    需要 使用 包括 目前 这一 一下 后 毫无疑问 担任 市 省 没错 好问题 sure_thing no_trouble
    thinking_of boil_down boils_down the_one 小事一桩 好嘞 追问 清楚地 这段 列的 正如 指向 指的
    所给 此处 上面 前述 表示 展示 反映 指明 点明 强调 交代 陈述 阐述 报道 现有 已知 已有 手头 解释
    归结 道题 这样 如此 各 一致 总的 来 帮 应为 内部 百科 数据库 网站 附件 上传 记述 载明 注明 列出
    写着 称 呈现 证实 可见 由此 获悉 得悉 浏览 翻阅 检查 对应 符合 所问 所需 所求 要找 找 份 篇 则
    下 便 很好 写 明白 明显 显然 很 理解 认为 判断 得出 得到 说法 表述 叙述 介绍 讲 提 按 摘录 节选
    片段 手册 欢迎 继续 还有 更多 疑问 需 想 了解 知道 所知 一句话 概括 总结 归纳 核对 核实 查证 看
    查 读 完 结合 综合 参考 基于 仔细 直接 肯定 确实 的确 便是 即为 答复 解答 高兴 乐意 有用 有所
    如上 下面 这里 in_one_word bottom_line no_problem no_doubt without_a_doubt feel_free years_old
    i_think"""
)

SOURCES = Phrases(
    """context document documents documentation docs text passage passages article source sources
    information material materials excerpt excerpts records paragraph section page file files notes
    policy wiki database base website faq manual guide handbook i my you your 文 资料 材料 段 信息
    内容 记录 知识库 我 您 你"""
)
NARRATORS = _set(
    """context document documents documentation docs text passage passages article source sources
    information excerpt records evidence i 文 资 料 我"""
)
PLACES = _set("paragraph section page document passage source chapter 第")

_OPENERS = _set(
    """as according based per from in on at for to with within after given going by upon under via
    through during about regarding 如 根 据 从 按 依 经 在 就 综 结 参 对 关 通 查 看 读 基 照"""
)


COURTESIES = Phrases(
    """thanks thank hope happy glad let_me feel_free great_question good_question hello hi
    谢谢 感谢 希望 欢迎 如有 您好 你好 久等 很高兴"""
)
REPORTING = _set("that say said saying believe 说 称 认")


def opens_phrase(word: str) -> bool:
    """Whether a clause that starts so is a circumstance, not a statement or a list's item."""
    return word in _OPENERS or word in ("having", "judging", "looking", "reading", "checking")


CLAUSE_WORDS = _set(
    """is are was were be has have had do does did can will would must should we you it they he she
    i our your this that there which who 's 're 'll 是 有 为 可 会 能 了 它 他 她 这 该 我 您 你
    请"""
)
"""A run of words with none of these is taken for a bare phrase, such as the item of a list."""

_OPPOSED = """open/close start,begin,began/end,finish,stop born/die,died buy,bought/sell,sold
    minimum,lowest,smallest,shortest/maximum,highest,largest,longest import/export win,won/lose,lost
    increase,rise/decrease,fall upload/download monthly/annual,yearly arrive/depart,leave"""
OPPOSITES = {
    stem(word): {stem(other) for other in theirs.split(",")}
    for pair in _OPPOSED.split()
    for ours, theirs in (pair.split("/"), pair.split("/")[::-1])
    for word in ours.split(",")
}

DOUBTS = Phrases(
    """not no never none neither nor non nothing nobody nowhere without unable unknown unclear
    uncertain unsure unlikely impossible unavailable unconfirmed unverified unsupported unrelated
    irrelevant hardly barely isnt wasnt arent dont doesnt didnt cant wont nope except excluding
    excluded exclude excludes besides unlike instead rather other_than apart_from aside_from
    far_from anything_but up_from down_from prohibited forbidden banned barred refused stopped
    ceased abolished removed mix_up 禁止 混淆 similar resembles resembling misread forget ignore
    disregard in_truth 类似 忘 改成 one_of_these one_of_the_following as_opposed opposite_of
    yourself 自行 相反 区别 torn_between silent 犹豫 转念 distractor imagine 设想 ruled_out
    rule_out rules_out wrong wrongly incorrect incorrectly false falsely untrue mistake mistaken
    mistakenly error erroneous erroneously myth misconception misleading typo lie rumor rumour
    outdated obsolete deprecated superseded replaced discontinued formerly former previously
    originally initially used_to once_was was_once old denies denied deny disputed disputes refuted
    rejected rejects contradicts doubt doubtful lacks fails but however although though whereas yet
    actually really_is in_reality correction wait oops sorry apologies i_mean scratch kidding
    contrary despite unless whether if suppose assuming maybe perhaps possibly probably presumably
    supposedly allegedly might could_be could_also could_have may_be may_have may_also guess
    guessing either alternatively possible possibility possibilities candidates options tempting
    claim claims claimed some_say thought believed assume assumed think confused versus vs depends
    almost nearly half twice double ≠ ❌ 不 没 沒 非 无 無 未 否 别 勿 莫 错 錯 误 誤 假 但 却 然而
    而是 其实 实际上 事实上 可能 也许 或许 大概 似乎 好像 猜 据说 传言 谣 以为 有人 除了 除外 以外
    之外 排除 抱歉 对不起 更正 曾经 以前 过去 原来 原先 过时 如果 要么 候选 难以 一半 nicht kein
    keine niet geen pas jamais nunca nao nie inte ikke не нет"""
)

HARMLESS = Phrases(
    """no_problem no_doubt without_a_doubt i_think years_old if_i_read if_i_understand no_trouble
    know_if ask_if if_you_have if_you_need if_you_'d 没问题 毫无疑问 没错 非常 如果您 如果你
    如果还"""
)

CHOICES = _set("or oder ou 或")
RATES = _set(
    "second minute hour day week month mo year user seat person unit item kg gb 月 年 天 人"
)
LINKS = _set(
    "is are was were in within at least on for by with costs takes lasts has have get gets 为 在"
)
"""What stands before the value in a plain statement of it."""
TAILS = _set("of from after per in on for each year 内 的")
"""What may follow it there."""
JOINERS = _set("and or plus / 和 与 及 或 跟")

BOUNDS = _set(
    """than over under above below beyond exceeding exceeds past before after until till since
    least most near outside beside behind opposite between like against pre post anti ex vice
    < > ≤ ≥ ± ^ + × 超 逾 近 前 外 旁 多 余 半 倍 少 低 高"""
)
"""Next to a value, these make it a bound or a landmark, and no longer the answer."""

BOUNDS_AFTER = _set("+ ^ × k m b bn plus off ago later earlier bc bce squared 多 余 半 倍 前 后 外")
BOUND_PHRASES = Phrases(
    "以上 以下 以前 以后 之前 之后 附近 超过 少于 多于 低于 高于 大于 小于 至少 早于 晚于"
)

YES = Phrases("yes true correct yeah yep ja oui sí 是 是的 对 对的 可以 はい")
NO = Phrases("no false nope nein non 否 不 不是 不是的 不对 不可以 不能 没有 いいえ")

RETRACTIONS = Phrases(
    """but however although though actually maybe perhaps possibly probably might unless depends
    wait sorry either whether wrong incorrect kidding 但 不过 然而 其实 可能 也许 或许 取决"""
)

DECLINING_WORDS = _set(
    """not no none nothing never unable unknown unclear unfortunately sorry apologize apologies
    afraid enough sufficient insufficient contain contains containing provide providing cover
    covers covered address addresses discuss discusses specific determine determined answered
    able possible unanswerable access locate appear appears seem seems anywhere detail idea way
    scope outside beyond topic subject try rephrasing contact support additional but because
    n 不 没 无 未 法 抱 歉 起 遗 憾 很 知 道 足 够 含 包 任 涉 关 清 并 现 找 出 供 提"""
)
