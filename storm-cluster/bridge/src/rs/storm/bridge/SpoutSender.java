package rs.storm.bridge;

import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.apache.storm.daemon.Acker;
import org.apache.storm.daemon.StormCommon;
import org.apache.storm.daemon.Task;
import org.apache.storm.executor.Executor;
import org.apache.storm.task.IOutputCollector;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.AddressedTuple;
import org.apache.storm.tuple.MessageId;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.TupleImpl;
import org.apache.storm.tuple.Values;

/**
 * Lets a Storm bolt start trees, by telling the ackers what a spout's collector would.
 *
 * <p>Every method waits for room, so none is for the executor's thread. A bolt's collector would
 * keep what finds no room, and Storm gives a bolt no input until that has left. Notices and outcomes
 * would then wait for the data, which may be waiting for them.
 */
final class SpoutSender {
    private static final long BACK_PRESSURE_PAUSE_NANOS = 500_000;

    private final TopologyContext context;
    private final Executor executor;
    private final Task task;
    private final int idleSpoutTask;
    private final int reportsTo;
    private final boolean logsEvents;
    private final BooleanSupplier stopping;

    SpoutSender(Map<String, Object> conf, TopologyContext context, OutputCollector collector, BooleanSupplier stopping) {
        IOutputCollector inner = StormInternals.field(collector, IOutputCollector.class);
        this.context = context;
        this.stopping = stopping;
        executor = StormInternals.field(inner, Executor.class);
        task = StormInternals.field(inner, Task.class);
        idleSpoutTask = context.getComponentTasks(IdleSpout.ID).get(0);
        reportsTo = ReportForwarder.addressOf(context);
        logsEvents = StormCommon.hasEventLoggers(conf);
    }

    Executor executor() {
        return executor;
    }

    /** Sends a tuple, as the first of a new tree if it has an id. */
    void emit(Emit emit) {
        Random random = ThreadLocalRandom.current();
        Long tree = emit.ids.length == 0 ? null : emit.ids[0];
        List<Integer> receivers = emit.task == Emit.ANY_TASK
            ? task.getOutgoingTasks(emit.stream, emit.values)
            : task.getOutgoingTasks(emit.task, emit.stream, emit.values);
        long edges = 0;
        for (int receiver : receivers) {
            long edge = MessageId.generateId(random);
            edges ^= edge;
            MessageId id = tree == null ? MessageId.makeUnanchored() : MessageId.makeRootId(tree, edge);
            send(receiver, new TupleImpl(
                context, emit.values, context.getThisComponentId(), context.getThisTaskId(), emit.stream, id));
        }
        if (tree != null) {
            startTree(tree, edges);
        }
        if (logsEvents) {
            task.sendToEventLogger(executor, emit.values, context.getThisComponentId(), tree, random, null);
        }
    }

    /** Sends bytes that are in no tree. */
    void emitDirect(int receiver, String stream, byte[] bytes) {
        send(receiver, task.getTuple(stream, new Values((Object) bytes)));
    }

    /** Has the tree's acker report to this task once {@code edges} have been acked. */
    void startTree(long tree, long edges) {
        Values values = new Values(tree, edges, reportsTo);
        send(ackerOf(tree), new TupleImpl(context, values, IdleSpout.ID, idleSpoutTask, Acker.ACKER_INIT_STREAM_ID));
    }

    /** Acks an input that has no children. */
    void ack(Tuple input) {
        input.getMessageId().getAnchorsToIds().forEach(
            (tree, edge) -> send(ackerOf(tree), task.getTuple(Acker.ACKER_ACK_STREAM_ID, new Values(tree, edge))));
    }

    /** All streams to the ackers are grouped by the tree alone. */
    private int ackerOf(long tree) {
        return task.getOutgoingTasks(Acker.ACKER_ACK_STREAM_ID, new Values(tree, 0L)).get(0);
    }

    private void send(int receiver, Tuple tuple) {
        AddressedTuple addressed = new AddressedTuple(receiver, tuple);
        while (!executor.getExecutorTransfer().tryTransfer(addressed, null) && !stopping.getAsBoolean()) {
            LockSupport.parkNanos(BACK_PRESSURE_PAUSE_NANOS);
        }
    }
}
