import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Set;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.CoGroupFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The queries of `ours.rs`, each as a stream of the digests of its rows. */
final class Nexmark {
    private static final Duration WINDOW = Duration.ofSeconds(10);
    private static final Duration SLIDE = Duration.ofSeconds(2);
    private static final int EVENTS_PER_WATERMARK = 4096;
    private static final Set<String> STATES = Set.of("or", "id", "ca");
    private static final TypeInformation<Tuple2<Long, Long>> PAIR = Types.TUPLE(Types.LONG, Types.LONG);
    private static final TypeInformation<Tuple3<Long, Long, Long>> TRIPLE =
        Types.TUPLE(Types.LONG, Types.LONG, Types.LONG);
    private static Event[] events;

    private Nexmark() {}

    static DataStream<Long> declare(StreamExecutionEnvironment env, Path folder, String query) throws IOException {
        if (events == null) {
            events = Event.readAll(folder.resolve("input"));
        }
        DataStream<Event> all = Jobs.indices(env, events.length).map(index -> events[index.intValue()]);
        return switch (query) {
            case "q0" -> bids(all).map(bid -> Jobs.digest(bid.id, bid.person, bid.amount + bid.time));
            case "q1" -> bids(all).map(bid -> Jobs.digest(bid.id, bid.person, bid.amount * 908 / 1_000));
            case "q2" -> bids(all).filter(bid -> bid.id % 123 == 0).map(bid -> Jobs.digest(bid.id, bid.amount, 0));
            case "q3" -> localSellers(all);
            case "q5" -> hotItems(bids(timed(all)));
            case "q7" -> highestBids(bids(timed(all)));
            case "q8" -> newSellers(timed(all));
            case "q11" -> sessions(bids(timed(all)));
            default -> throw new IllegalArgumentException("no query is called " + query);
        };
    }

    private static DataStream<Event> bids(DataStream<Event> all) {
        return all.filter(event -> event.kind == Event.BID);
    }

    private static DataStream<Event> timed(DataStream<Event> all) {
        WatermarkStrategy<Event> strategy = context -> new SpacedWatermarks();
        return all.assignTimestampsAndWatermarks(strategy.withTimestampAssigner((event, previous) -> event.time));
    }

    private static DataStream<Long> localSellers(DataStream<Event> all) {
        DataStream<Event> people = all.filter(it -> it.kind == Event.PERSON && STATES.contains(it.state));
        DataStream<Tuple2<Long, Long>> auctions = all.filter(it -> it.kind == Event.AUCTION && it.amount == 10)
            .map(it -> Tuple2.of(it.person, it.id), PAIR);
        return people.connect(auctions).keyBy(it -> it.person, it -> it.f0, Types.LONG).process(new SellerJoin());
    }

    private static DataStream<Long> hotItems(DataStream<Event> bids) {
        WindowFunction<Tuple2<Long, Long>, Tuple3<Long, Long, Long>, Long, TimeWindow> withEnd =
            (auction, window, counts, out) -> out.collect(Tuple3.of(window.getEnd(), auction, counts.iterator().next().f1));
        return bids.map(bid -> Tuple2.of(bid.id, 1L), PAIR)
            .keyBy(it -> it.f0, Types.LONG)
            .window(SlidingEventTimeWindows.of(WINDOW, SLIDE))
            .reduce((a, b) -> Tuple2.of(a.f0, a.f1 + b.f1), withEnd, TRIPLE)
            .keyBy(it -> it.f0, Types.LONG)
            .window(TumblingEventTimeWindows.of(SLIDE))
            .reduce((a, b) -> a.f2 > b.f2 || a.f2.equals(b.f2) && a.f1 < b.f1 ? a : b.copy())
            .map(it -> Jobs.digest(it.f0, it.f1, it.f2));
    }

    /** It takes two steps, so that all tasks share the bids. */
    private static DataStream<Long> highestBids(DataStream<Event> bids) {
        return bids.map(bid -> Tuple3.of(bid.amount, bid.id, bid.person), TRIPLE)
            .keyBy(it -> it.f1 % 64, Types.LONG)
            .window(TumblingEventTimeWindows.of(WINDOW))
            .reduce(Nexmark::higher)
            .windowAll(TumblingEventTimeWindows.of(WINDOW))
            .reduce(Nexmark::higher)
            .map(it -> Jobs.digest(it.f0, it.f1, it.f2));
    }

    private static Tuple3<Long, Long, Long> higher(Tuple3<Long, Long, Long> a, Tuple3<Long, Long, Long> b) {
        int order = a.f0.equals(b.f0) ? a.f1.equals(b.f1) ? a.f2.compareTo(b.f2) : a.f1.compareTo(b.f1) : a.f0.compareTo(b.f0);
        return order >= 0 ? a : b.copy();
    }

    private static DataStream<Long> newSellers(DataStream<Event> all) {
        TypeInformation<Tuple2<Long, String>> named = Types.TUPLE(Types.LONG, Types.STRING);
        DataStream<Tuple2<Long, String>> people =
            all.filter(it -> it.kind == Event.PERSON).map(it -> Tuple2.of(it.person, it.name), named);
        DataStream<Long> sellers = all.filter(it -> it.kind == Event.AUCTION).map(it -> it.person);
        CoGroupFunction<Tuple2<Long, String>, Long, Long> match = (persons, auctions, out) -> {
            if (auctions.iterator().hasNext()) {
                persons.forEach(it -> out.collect(Jobs.digest(it.f0, Jobs.digest(it.f1), 0)));
            }
        };
        return people.coGroup(sellers)
            .where(it -> it.f0, Types.LONG)
            .equalTo(it -> it, Types.LONG)
            .window(TumblingEventTimeWindows.of(WINDOW))
            .apply(match, Types.LONG);
    }

    /** Flink merges sessions that only touch, so its gap is a millisecond less. */
    private static DataStream<Long> sessions(DataStream<Event> bids) {
        WindowFunction<Tuple2<Long, Long>, Long, Long, TimeWindow> digest = (bidder, window, counts, out) ->
            out.collect(Jobs.digest(bidder, counts.iterator().next().f1, window.getStart()));
        return bids.map(bid -> Tuple2.of(bid.person, 1L), PAIR)
            .keyBy(it -> it.f0, Types.LONG)
            .window(EventTimeSessionWindows.withGap(WINDOW.minusMillis(1)))
            .reduce((a, b) -> Tuple2.of(a.f0, a.f1 + b.f1), digest, Types.LONG);
    }

    private static final class SpacedWatermarks implements WatermarkGenerator<Event> {
        private int seen;

        @Override
        public void onEvent(Event event, long time, WatermarkOutput out) {
            if (++seen % EVENTS_PER_WATERMARK == 0) {
                out.emitWatermark(new Watermark(time - 1));
            }
        }

        @Override
        public void onPeriodicEmit(WatermarkOutput out) {}
    }

    private static final class SellerJoin extends KeyedCoProcessFunction<Long, Event, Tuple2<Long, Long>, Long> {
        private static final long serialVersionUID = 1;
        private transient ValueState<Tuple3<String, String, String>> seller;
        private transient ListState<Long> waiting;

        @Override
        public void open(OpenContext context) {
            TypeInformation<Tuple3<String, String, String>> texts = Types.TUPLE(Types.STRING, Types.STRING, Types.STRING);
            seller = getRuntimeContext().getState(new ValueStateDescriptor<>("seller", texts));
            waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Types.LONG));
        }

        @Override
        public void processElement1(Event person, Context context, Collector<Long> out) throws Exception {
            Tuple3<String, String, String> known = Tuple3.of(person.name, person.city, person.state);
            seller.update(known);
            waiting.get().forEach(auction -> out.collect(row(known, auction)));
            waiting.clear();
        }

        @Override
        public void processElement2(Tuple2<Long, Long> auction, Context context, Collector<Long> out) throws Exception {
            Tuple3<String, String, String> known = seller.value();
            if (known == null) {
                waiting.add(auction.f1);
            } else {
                out.collect(row(known, auction.f1));
            }
        }

        private static long row(Tuple3<String, String, String> seller, long auction) {
            return Jobs.digest(Jobs.digest(seller.f0), Jobs.digest(seller.f1) + Jobs.digest(seller.f2), auction);
        }
    }
}
