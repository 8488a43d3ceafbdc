// The peer that a Java team would write: Kafka Streams, exactly once, around a 12 x 12 Kohonen map.
// It does not scale its input, raise alarms or store its weights, all of which favours it.
//
// Its arguments are the brokers, the group, the input topic, the output topic, the number of features, the commit
// interval in milliseconds, and a folder for its locks.

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;

public class KohonenStream {
    public record Input(Object id, double[] features) {}

    public record Output(Object id, int row, int column) {}

    private static final int SIDE = 12, NEURONS = SIDE * SIDE;
    private static final double LEARNING_RATE = 0.1, SIGMA = 3;

    private final ObjectReader reader = new ObjectMapper().readerFor(Input.class);
    private final ObjectWriter writer = new ObjectMapper().writerFor(Output.class);
    // Both have a column for each neuron, so that the inner loops are long and the JIT compiler can vectorise them.
    private final double[][] weightsByFeature, ratesByWinner = new double[NEURONS][];

    KohonenStream(int features) {
        var random = new SplittableRandom(0);
        weightsByFeature =
            IntStream.range(0, features).mapToObj(j -> random.doubles(NEURONS, -1, 1).toArray()).toArray(double[][]::new);
        for (int winner = 0; winner < NEURONS; winner++) {
            int row = winner / SIDE, column = winner % SIDE;
            ratesByWinner[winner] = IntStream.range(0, NEURONS)
                .mapToDouble(neuron -> Math.hypot(neuron / SIDE - row, neuron % SIDE - column) / SIGMA)
                .map(apart -> LEARNING_RATE * Math.exp(-apart * apart / 2))
                .toArray();
        }
    }

    private int bestMatch(double[] features) {
        double[] squares = new double[NEURONS];
        for (int j = 0; j < features.length; j++) {
            double value = features[j];
            double[] weights = weightsByFeature[j];
            for (int neuron = 0; neuron < NEURONS; neuron++) {
                double gap = value - weights[neuron];
                squares[neuron] += gap * gap;
            }
        }
        int best = 0;
        for (int neuron = 1; neuron < NEURONS; neuron++) {
            if (squares[neuron] < squares[best]) {
                best = neuron;
            }
        }
        return best;
    }

    private void learn(double[] features, double[] rates) {
        for (int j = 0; j < features.length; j++) {
            double value = features[j];
            double[] weights = weightsByFeature[j];
            for (int neuron = 0; neuron < NEURONS; neuron++) {
                weights[neuron] += rates[neuron] * (value - weights[neuron]);
            }
        }
    }

    private byte[] map(byte[] json) {
        try {
            Input input = reader.readValue(json);
            int winner = bestMatch(input.features());
            learn(input.features(), ratesByWinner[winner]);
            return writer.writeValueAsBytes(new Output(input.id(), winner / SIDE, winner % SIDE));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public static void main(String[] arguments) {
        var settings = new StreamsConfig(Map.of(
            StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, arguments[0],
            StreamsConfig.APPLICATION_ID_CONFIG, arguments[1],
            StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, arguments[5],
            StreamsConfig.STATE_DIR_CONFIG, arguments[6],
            StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2,
            StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class,
            StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class,
            StreamsConfig.producerPrefix("batch.size"), 512 * 1024));
        var model = new KohonenStream(Integer.parseInt(arguments[4]));
        var topology = new StreamsBuilder();
        topology.<byte[], byte[]>stream(arguments[2]).mapValues(json -> model.map(json)).to(arguments[3]);
        new KafkaStreams(topology.build(), settings).start();
    }
}
