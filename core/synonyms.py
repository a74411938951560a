"""The column names for each role, most preferred first.

Case, accents, spaces and punctuation are ignored, so a name is written here as one word. The
languages are English, German, French, Spanish, Portuguese, Italian, Polish, Russian, Chinese and
Japanese, in that order within each group.
"""

_TIME = "time zeit uhrzeit heure hora ora orario czas godzina время 时间 時間 時刻"

SYNONYMS = {
    "date": f"""
        date datetime dates tradedate tradingdate tradingday observationdate pricedate navdate
        asofdate opentime timeopen starttime timestamp gmttime localtime dateutc timeutc
        unixtimestamp unixtime unix dtyyyymmdd dtyymmdd tsevent windowstart ds
        datadate traddt timeperiod targetdate targetenddate
        datum handelstag séance fecha data дата 日期 交易日期 交易日 交易时间
        日付 日付け データ日付 年月日 日時
        {_TIME} t
    """,
    "time": _TIME,
    "open": """
        open openprice priceopen openingprice opening pxopen midopen mido bidopen openbid bido
        opnpric prcod
        eröffnung eroeffnung eröffn eröffnungskurs erster ouverture ouv ouvert premier
        apertura abrir abertura aperto prezzoapertura otwarcie kursotwarcia
        открытие откр ценаоткрытия 开盘 开盘价 開盤 開盤價 開市 始値 寄付 o
    """,
    "high": """
        high highprice pricehigh highest dayhigh pxhigh midhigh midh bidhigh highbid bidh
        hghpric prchd
        hoch tageshoch höchstkurs höchst haut plushaut máximo máxima máx alto alta massimo
        najwyższy maksimum maks kursmaksymalny максимум макс максимальнаяцена
        最高 最高价 最高價 高 高値 h
    """,
    "low": """
        low lowprice pricelow lowest daylow pxlow midlow midl bidlow lowbid bidl
        lwpric prcld
        tief tagestief tiefstkurs tiefst bas plusbas mínimo mínima mín bajo baixa baixo basso
        najniższy minimum kursminimalny минимум мин минимальнаяцена
        最低 最低价 最低價 低 安値 l
    """,
    # A close, then a last price, then a settlement, then any price.
    "close": """
        close closelast closeprice priceclose closingprice closing closepriceadjustedforsplits
        closeclosepriceadjustedforsplits midclose midc bidclose closebid bidc clspric prccd
        schluss schlusskurs clôture clot fermeture fermer coursdeclôture cierre cerrar
        preciodecierre preciocierre fechamento fechar fecho preçodefechamento
        chiusura prezzochiusura prezzodichiusura zamknięcie kurszamknięcia
        закрытие закр ценазакрытия 收盘 收盘价 收盤 收盤價 收市 終値 引値

        last lastprice latest latestprice lasttradedprice lasttradeprice lasttrade lastsale ltp
        pxlast zuletzt letzter letzterkurs dernier derniercours último últimoprecio últimopreço
        ostatnio ostatni послед последняя последняяцена 最新价 最新 現在値

        settle settlement settleprice settlementprice 结算价

        price nav netassetvalue obsvalue midprice pxmid
        kurs preis cours prix precio cotización preço cotação
        prezzo cena цена курс 价格 单位净值 価格 株価 基準価額 c
    """,
    "volume": """
        volume vol totalvolume pxvolume tickvolume tickvol tradedvolume volumetraded sharestraded
        totaltradedquantity tottrdqty noofshares numberofshares ttltrdqnty ttltradgvol cshtrd
        stücke stuecke stück volumen wolumen wol объём 成交量 交易量 成交股數 出来高 売買高 v
    """,
    "symbol": """
        symbol ticker tickersymbol uniqueid itemid seriesid instrument security secid tscode
        tckrsymb permno ric tic sym isin wkn
        symbole símbolo simbolo тикер символ инструмент 代码 股票代码 证券代码 代碼
        銘柄コード コード

        stockcode stocksymbol stockname securityid securityname companyname scrip fund fundname coin
        stock company asset pair code name
        wertpapier aktie société empresa ativo titolo walor spółka nazwa 名称 股票名称 銘柄 銘柄名
    """,
    "adjusted_close": """
        adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice adjusted
        adjcloseadjustedclosepriceadjustedforsplitsanddividendandorcapitalgaindistributions
        berschluss bereinigterschlusskurs adjschluss clôtureajustée coursdeclôtureajusté
        cierreajustado cierreajus fechamentoajustado chiusuraaggiustata chiusuraagg
        skorygowanezamknięcie скоррзакрытие 复权收盘价 调整后收盘价 調整後終値 終値調整値
    """,
    # The adjusted price is the traded price times this factor.
    "adjustment_factor": """
        adjfactor adjustmentfactor adjustfactor priceadjustmentfactor priceadjfactor pricefactor
        cumadjfactor cumulativeadjustmentfactor hfqfactor 复权因子
    """,
    # The adjusted price is the traded price over this factor, in CRSP and Compustat.
    "adjustment_divisor": "cfacpr dlycumfacpr ajexdi",
    # New shares per old share on the row of a split, and 0 or 1 on other rows.
    "split_ratio": """
        splitratio splitfactor splitcoefficient stocksplits stocksplit splits split
    """,
    # What a forecast table calls the observed values. It is the close where there are no prices.
    "actual": "actual actuals actualclose actualprice ytrue y target",
}

# The column names of a time that is spread over several columns, from the largest unit.
DATE_PART_NAMES = [
    "year jahr année año anno rok год 年",
    "month monat mois mes mese miesiąc месяц 月",
    "day tag jour día giorno dzień день 日",
    "hour stunde",
    "minute",
    "second",
]

CURRENCY_CODES = """
    USDT USDC BTC ETH USD EUR GBP GBp GBX JPY CHF CAD AUD NZD CNY CNH RMB HKD SGD TWD KRW INR IDR
    MYR PHP THB VND PKR AED SAR ILS TRY EGP NGN ZAR BRL MXN ARS CLP COP PEN PLN RUB UAH CZK HUF RON
    SEK NOK DKK ISK
"""

# The symbol columns that identify a series for good. A ticker can pass to another company.
IDENTIFIER_NAMES = {"uniqueid", "itemid", "seriesid", "secid", "securityid", "permno", "isin"}

# A column with one of these as its name, or as one of its values, holds labels and not symbols.
LABEL_WORDS = """
    set split subset sample dataset partition fold phase stage period segment regime state signal
    position trend session exchange market venue currency source status type label class
    train training test testing validation bull bear buy sell long short up down
"""

# Two of these, in a table with no high, mark a list of trades or ticks.
TRADE_NAMES = """
    side action buysell direction qty quantity size amount shares tradeid orderid isbuyermaker
    quoteqty commission fee fees pnl profit entryprice exitprice entrytime exittime
"""
