package rs.storm.bridge;

import java.lang.invoke.MethodType;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.tuple.Fields;

/** Calls the public constructor that takes some JSON values. */
final class Constructors {
    private static final Object NO_FIT = new Object();

    private Constructors() {}

    static Object call(String className, List<Object> args) {
        try {
            Constructor<?>[] all = Class.forName(className).getConstructors();
            List<Constructor<?>> best = new ArrayList<>();
            int leastCost = Integer.MAX_VALUE;
            for (Constructor<?> constructor : all) {
                int cost = cost(constructor, args);
                if (cost >= 0 && cost <= leastCost) {
                    if (cost < leastCost) {
                        best.clear();
                    }
                    best.add(constructor);
                    leastCost = cost;
                }
            }
            if (best.size() != 1) {
                throw new IllegalArgumentException((best.isEmpty() ? "no" : "more than one")
                    + " public constructor of " + className + " takes the " + args.size()
                    + " arguments given, among " + Arrays.toString(all));
            }
            return best.get(0).newInstance(convertAll(best.get(0), args));
        } catch (InvocationTargetException thrown) {
            throw new IllegalArgumentException("the constructor of " + className + " threw", thrown.getCause());
        } catch (ReflectiveOperationException cause) {
            throw new IllegalArgumentException("the class " + className + " cannot be made: " + cause, cause);
        }
    }

    /** How many arguments have to change their class, or -1 if they do not fit. */
    private static int cost(Constructor<?> constructor, List<Object> args) {
        if (constructor.getParameterCount() != args.size()) {
            return -1;
        }
        Object[] converted = convertAll(constructor, args);
        int cost = 0;
        for (int i = 0; i < converted.length; i++) {
            if (converted[i] == NO_FIT) {
                return -1;
            }
            Object given = args.get(i);
            cost += given == null || given.getClass() == boxed(constructor.getParameterTypes()[i]) ? 0 : 1;
        }
        return cost;
    }

    private static Object[] convertAll(Constructor<?> constructor, List<Object> args) {
        Object[] converted = new Object[args.size()];
        Arrays.setAll(converted, i -> convert(args.get(i), constructor.getParameterTypes()[i]));
        return converted;
    }

    private static Class<?> boxed(Class<?> type) {
        return MethodType.methodType(type).wrap().returnType();
    }

    private static Object convert(Object value, Class<?> parameter) {
        Class<?> type = boxed(parameter);
        if (value == null) {
            return parameter.isPrimitive() ? NO_FIT : null;
        } else if (value instanceof Number && !type.isInstance(value)) {
            return convertNumber((Number) value, type);
        } else if (value instanceof String && type.isEnum()) {
            return Arrays.stream(type.getEnumConstants()).map(Object.class::cast)
                .filter(constant -> ((Enum<?>) constant).name().equals(value)).findAny().orElse(NO_FIT);
        } else if (value instanceof List && type == Fields.class) {
            Object names = convert(value, String[].class);
            return names == NO_FIT ? NO_FIT : new Fields((String[]) names);
        } else if (value instanceof List && type.isArray()) {
            return convertItems((List<?>) value, type.getComponentType());
        } else if (value instanceof List && type.isAssignableFrom(ArrayList.class)) {
            return new ArrayList<>((List<?>) value);
        } else if (value instanceof Map && type.isAssignableFrom(HashMap.class)) {
            return new HashMap<>((Map<?, ?>) value);
        }
        return type.isInstance(value) ? value : NO_FIT;
    }

    private static Object convertItems(List<?> items, Class<?> type) {
        Object array = Array.newInstance(type, items.size());
        for (int i = 0; i < items.size(); i++) {
            Object item = convert(items.get(i), type);
            if (item == NO_FIT) {
                return NO_FIT;
            }
            Array.set(array, i, item);
        }
        return array;
    }

    private static Object convertNumber(Number number, Class<?> type) {
        if (type == Double.class) {
            return number.doubleValue();
        } else if (type == Float.class) {
            return number.floatValue();
        } else if (number instanceof Integer || number instanceof Long) {
            for (Number form : new Number[] {number.longValue(), number.intValue(), number.shortValue(), number.byteValue()}) {
                if (form.getClass() == type && form.longValue() == number.longValue()) {
                    return form;
                }
            }
        }
        return NO_FIT;
    }
}
